//! A replica that follows the log, or joins it through a copy stream, ends equal to its primary.

use fastrand::Rng;
use seawall_store::Authority;
use seawall_store::log::{Applier, Copier, Frame};

use crate::{Bench, numbered};

/// `@` stands for one of a few keys, `%` for a small number, `&` for thousands of pairs, and `!` for
/// a recent stream ID.
const WRITES: &[&str] = &[
    "SET @s v% PX %0",
    "INCRBY @n %",
    "APPEND @s tail",
    "SETRANGE @s %0000 far",
    "HSET @h m% %",
    "HSET @h &",
    "HINCRBY @h m% 1",
    "HDEL @h m% 1",
    "HPEXPIRE @h % FIELDS 2 m% m%",
    "HPERSIST @h FIELDS 1 m%",
    "RPUSH @l &",
    "LPUSH @l m% m%",
    "LMOVE @l @l LEFT RIGHT",
    "LREM @l 3 m%",
    "RPOP @l %",
    "SADD @t &",
    "SADD @t m%",
    "SPOP @t %",
    "SMOVE @t @t m%",
    "SUNIONSTORE @t @t @t",
    "ZADD @z &",
    "ZINCRBY @z % m%",
    "ZPOPMAX @z %",
    "ZUNIONSTORE @z 2 @z @t",
    "ZREMRANGEBYRANK @z % %0",
    "XADD @x * &",
    "XADD @x MAXLEN ~ % * f %",
    "XADD @x * f % g %",
    "XADD @x MINID ~ 1000%0 LIMIT % * f% %",
    "XTRIM @x MAXLEN %",
    "XDEL @x ! ! ! ! ! !",
    "XSETID @x ! ENTRIESADDED %0",
    "XGROUP CREATE @x g 0 MKSTREAM",
    "XGROUP CREATE @x g% $ ENTRIESREAD %",
    "XGROUP SETID @x g 0",
    "XGROUP DESTROY @x g%",
    "XGROUP CREATECONSUMER @x g c%",
    "XGROUP DELCONSUMER @x g c%",
    "XREADGROUP GROUP g c% COUNT % STREAMS @x @x > >",
    "XREADGROUP GROUP g c% COUNT 1 NOACK STREAMS @x >",
    "XREADGROUP GROUP g c% STREAMS @x 0",
    "XACK @x g ! ! ! ! ! !",
    "XCLAIM @x g c% % ! ! ! ! ! ! FORCE IDLE %",
    "XAUTOCLAIM @x g c% %0 - COUNT 2",
    "COPY @x @x REPLACE",
    "SETBIT @s %00000 1",
    "BITFIELD @s OVERFLOW SAT INCRBY i% %0 %00 SET u% #% %",
    "BITOP XOR @s @s @n",
    "PFADD @p m%",
    "PFADD @p &",
    "PFCOUNT @p",
    "PFMERGE @p @p",
    "GEOADD @z CH %.% -%.% m%",
    "GEOSEARCHSTORE @g @z FROMLONLAT % -% BYRADIUS %00 km STOREDIST",
    "GEORADIUS @z % -% %00 km COUNT % STORE @g",
    "BF.INSERT @b CAPACITY % ITEMS m% m%0",
    "BF.MADD @b &",
    "CF.INSERT @c CAPACITY %0 ITEMS m% m% m%0 m%00",
    "CF.DEL @c m%",
    "COPY @b @b REPLACE",
    "CL.THROTTLE @r % %00 1",
    "LOCK.ACQUIRE @k m% PX %",
    "RENAME @h @h",
    "COPY @z @z REPLACE",
    "RENAME @l @l",
    "PEXPIRE @z %00",
    "PERSIST @z",
    "DEL @s @h",
    "DEL @l @t",
];

fn draw(random: &mut Rng, now_ms: i64) -> String {
    let mut line = String::new();
    for letter in (if random.u32(..400) == 0 { "FLUSHALL" } else { random.choice(WRITES).unwrap() }).chars() {
        line += &match letter {
            '@' => format!("{{{}}}{}", random.u8(..2), random.u8(..2)),
            '%' => random.u8(1..30).to_string(),
            '&' => numbered(&format!("{} m", random.u8(..)), 0..[40, 300, 12_000][random.usize(..21) / 10]),
            '!' => (now_ms + 2 - random.i64(0..60)).to_string(),
            other => other.to_string(),
        };
    }
    line
}

pub fn contents(bench: &Bench) -> Vec<String> {
    let sorted = |text: String, width: usize| {
        let words: Vec<_> = text.split(' ').collect();
        let mut groups: Vec<_> = words.chunks(width).map(|group| group.join(" ")).collect();
        groups.sort();
        groups
    };
    let value = |key: &str| match &bench.run(&format!("TYPE {key}"))[..] {
        "hash" => {
            sorted(bench.run(&format!("HGETALL {key}")), 2).join(" ")
                + &bench.run(&format!("HPTTL {key} FIELDS 30 {}", numbered("m", 0..30)))
        }
        "set" => sorted(bench.run(&format!("SMEMBERS {key}")), 1).join(" "),
        "list" => bench.run(&format!("LRANGE {key} 0 -1")),
        "zset" => bench.run(&format!("ZRANGE {key} 0 -1 WITHSCORES")),
        "stream" => bench.run(&format!("XINFO STREAM {key} FULL COUNT 0")),
        "MBbloom--" => ["0", "1"].map(|at| bench.run(&format!("BF.SCANDUMP {key} {at}"))).concat(),
        "MBbloomCF" => ["0", "1"].map(|at| bench.run(&format!("CF.SCANDUMP {key} {at}"))).concat(),
        _ => bench.run(&format!("DIGEST {key}")),
    };
    let keys = sorted(bench.run("KEYS *"), 1);
    keys.iter().map(|key| format!("{key} {} {}", bench.run(&format!("PTTL {key}")), value(key))).collect()
}

pub struct Replica {
    pub bench: Bench,
    appliers: [Applier; 2],
}

impl Replica {
    pub fn new(seed: u64) -> Self {
        Self {
            bench: Bench::new(Authority::Replica, seed),
            appliers: [0, 1].map(|worker| Applier::new(worker, 2)),
        }
    }

    pub fn apply(&mut self, runs: &[Vec<u8>]) {
        for applier in &mut self.appliers {
            let mut frame = Frame::new(runs.iter().map(|run| &run[..]));
            while applier.step(&mut frame, &self.bench.store).unwrap() {}
        }
    }
}

#[test]
fn replicas_end_equal_to_their_primary() {
    let mut most_copy_steps = 0;
    for seed in 0..6 {
        let (mut random, mut primary) = (Rng::with_seed(seed), Bench::primary());
        let (mut follower, mut joiner, mut copier) = (Replica::new(7), Replica::new(8), None);
        let (mut frames, mut copy_steps) = (0, 0);
        while !copier.as_ref().is_some_and(Copier::is_done) || frames < 80 {
            frames += 1;
            let mut copied = Vec::new();
            if frames == 50 {
                copier = Some(Copier::new(&primary.store));
            }
            for write in 0..20 {
                primary.run_on(random.usize(..2), &draw(&mut random, primary.now_ms));
                primary.now_ms += i64::from(random.u8(..2));
                if let Some(copier) = copier.as_mut().filter(|copier| write == 10 && !copier.is_done()) {
                    copied.push(copier.step(&primary.store).concat());
                    copy_steps += 1;
                }
            }
            if random.bool() {
                primary.expire();
            }
            let runs: Vec<_> = primary.store.lanes().cut().iter().map(|run| run.concat()).collect();
            follower.apply(&runs);
            if copier.is_some() {
                joiner.apply(&[runs, copied].concat());
            }
        }
        most_copy_steps = most_copy_steps.max(copy_steps);
        for mut replica in [follower, joiner] {
            replica.bench.now_ms = primary.now_ms;
            assert!(contents(&replica.bench) == contents(&primary), "seed {seed}");
        }
    }
    assert!(most_copy_steps > 2);
}

#[test]
fn a_replica_learns_which_keys_are_hot() {
    let (primary, mut replica) = (Bench::primary(), Replica::new(7));
    for line in ["SET hot 1", "SET cold 1", "GET hot", "GET hot", "GET hot"] {
        primary.run(line);
    }
    replica.apply(&[primary.store.lanes().cut().concat().concat()]);
    assert_eq!(["hot", "cold"].map(|key| replica.bench.run(&format!("OBJECT FREQ {key}"))), ["3", "1"]);
}
