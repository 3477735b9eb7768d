//! Points on a sphere, and the scores that stand for them.
//!
//! A score interleaves the bits of a point's column and row in a grid, so each square of a coarser
//! grid is one range of scores. Sums are rounded in the order that gives Redis's last digits.

use std::f64::consts::{FRAC_PI_2, PI};
use std::ops::{Range, RangeInclusive};

const RADIUS_METRES: f64 = 6_372_797.560_856;
const MAX_LONGITUDE: f64 = 180.0;
/// Where the Web Mercator map ends.
const MAX_LATITUDE: f64 = 85.051_128_78;
const GRID_BITS: u32 = 26;
const GRID: f64 = (1 << GRID_BITS) as f64;
/// More squares fit an area more closely, but each takes a search of the set.
const MAX_SQUARES: usize = 16;
/// In degrees, against rounding.
const MARGIN: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

/// In metres.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

impl Point {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> u64 {
        interleave(line(self.longitude, MAX_LONGITUDE), line(self.latitude, MAX_LATITUDE))
    }

    /// The centre of a score's square.
    pub fn of(score: f64) -> Self {
        let centre = |line: u64, max: f64| {
            let [low, high] = [line, line + 1].map(|line| -max + line as f64 / GRID * (2.0 * max));
            ((low + high) / 2.0).clamp(-max, max)
        };
        let bits = score as u64;
        Self {
            longitude: centre(gather(bits >> 1), MAX_LONGITUDE),
            latitude: centre(gather(bits), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose grid reaches the poles. A score has no bits for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        let bits = interleave(line(self.longitude, MAX_LONGITUDE), line(self.latitude, 90.0)) >> 2 << 5;
        std::array::from_fn(|index| {
            b"0123456789bcdefghjkmnpqrstuvwxyz"[(bits >> (50 - 5 * index)) as usize % 32]
        })
    }

    /// By the haversine formula.
    pub fn metres_to(self, other: Self) -> f64 {
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return RADIUS_METRES * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        2.0 * RADIUS_METRES * (along * along + from.cos() * to.cos() * across * across).sqrt().min(1.0).asin()
    }
}

impl Shape {
    /// How far a point is from the centre, if it is inside.
    pub fn reach(self, centre: Point, point: Point) -> Option<f64> {
        match self {
            Self::Circle { radius } => Some(centre.metres_to(point)).filter(|metres| *metres <= radius),
            Self::Box { width, height } => {
                let corner = Point { latitude: point.latitude, ..centre };
                (corner.metres_to(centre) <= height / 2.0 && point.metres_to(corner) <= width / 2.0)
                    .then(|| centre.metres_to(point))
            }
        }
    }

    /// Ranges of scores, apart and in order, that hold every point inside.
    pub fn cover(self, centre: Point) -> Vec<Range<u64>> {
        let (across, along) = self.half_extent(centre.latitude.to_radians());
        let lines = |middle: f64, half: f64, max: f64| {
            let (low, high) = (middle - half.to_degrees() - MARGIN, middle + half.to_degrees() + MARGIN);
            (low <= max && high >= -max).then(|| line(low, max)..=line(high.min(max), max))
        };
        let rows = lines(centre.latitude, along, MAX_LATITUDE);
        let columns = [-360.0, 0.0, 360.0].map(|turn| lines(centre.longitude + turn, across, MAX_LONGITUDE));
        let squares = |shift: u32| {
            let coarse = move |lines: &RangeInclusive<u64>| lines.start() >> shift..=lines.end() >> shift;
            let rows = rows.iter().flat_map(coarse);
            let columns = columns.iter().flatten().flat_map(coarse);
            columns.flat_map(move |column| rows.clone().map(move |row| (column, row)))
        };
        let shift =
            (1..GRID_BITS).find(|&shift| squares(shift).nth(MAX_SQUARES).is_none()).unwrap_or(GRID_BITS);
        let mut codes: Vec<u64> = squares(shift).map(|(column, row)| interleave(column, row)).collect();
        codes.sort_unstable();
        let runs = codes.chunk_by(|code, next| next - code <= 1);
        runs.map(|run| run[0] << (2 * shift)..(run[run.len() - 1] + 1) << (2 * shift)).collect()
    }

    /// How far in longitude and in latitude it goes from its centre, in radians.
    fn half_extent(self, latitude: f64) -> (f64, f64) {
        // The angle at the axis that an arc spans on a parallel, unless it goes all the way round.
        let spanned = |arc: f64, latitude: f64| {
            (arc < FRAC_PI_2 && arc.sin() < latitude.cos()).then(|| (arc.sin() / latitude.cos()).asin())
        };
        match self {
            Self::Circle { radius } => {
                (spanned(radius / RADIUS_METRES, latitude).unwrap_or(PI), radius / RADIUS_METRES)
            }
            Self::Box { width, height } => {
                let along = height / 2.0 / RADIUS_METRES;
                let farthest = (latitude.abs() + along).min(MAX_LATITUDE.to_radians());
                (spanned(width / 4.0 / RADIUS_METRES, farthest).map_or(PI, |half| 2.0 * half), along)
            }
        }
    }
}

/// A coordinate's column or row. `max` itself lies in one past the last, as in Redis.
fn line(degrees: f64, max: f64) -> u64 {
    ((degrees + max) / (2.0 * max) * GRID) as u64
}

/// Runs of ones and zeros of 1, 2, 4, 8, 16 and 32 bits.
const STRIPES: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

fn interleave(column: u64, row: u64) -> u64 {
    let spread = |bits: u64| (0..5).rfold(bits, |bits, step| (bits | bits << (1 << step)) & STRIPES[step]);
    spread(column) << 1 | spread(row)
}

/// The even bits.
fn gather(bits: u64) -> u64 {
    (0..5).fold(bits & STRIPES[0], |bits, step| (bits | bits >> (1 << step)) & STRIPES[step + 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cover_holds_every_point_inside_its_shape_even_at_the_edges_of_the_map() {
        let (mut random, mut inside) = (fastrand::Rng::with_seed(1), 0);
        let mut spread = |size: f64| size * (2.0 * random.f64() - 1.0);
        for round in 0..3000 {
            let metres = 10_f64.powf(4.0 + spread(3.7));
            let shape =
                [Shape::Circle { radius: metres }, Shape::Box { width: metres, height: metres / 2.0 }]
                    [round % 2];
            let mut near = |middle: f64, size: f64, max: f64| (middle + spread(size)).clamp(-max, max);
            let centre =
                Point { longitude: near(0.0, 220.0, MAX_LONGITUDE), latitude: near(0.0, 95.0, MAX_LATITUDE) };
            let cover = shape.cover(centre);
            for stretch in 1..40 {
                let east = near(centre.longitude, metres / 2e5 * f64::from(stretch), 540.0);
                let longitude = (east + 540.0) % 360.0 - 180.0;
                let score =
                    Point { longitude, latitude: near(centre.latitude, metres / 1e5, MAX_LATITUDE) }.score();
                if shape.reach(centre, Point::of(score as f64)).is_some() {
                    assert_eq!(
                        cover.iter().filter(|range| range.contains(&score)).count(),
                        1,
                        "{shape:?} {centre:?}"
                    );
                    inside += 1;
                }
            }
            assert!(metres > 1e4 || cover.iter().map(|range| range.end - range.start).sum::<u64>() < 1 << 40);
        }
        assert!(inside > 10_000);
    }
}
