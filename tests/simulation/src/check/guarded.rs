//! What fill leases and `LOCK.*` promise: no stale value after a delete, one holder, and rising tokens.

use seawall_wire::topology::Succession;

use super::{Promise, Verdict, drift_over};
use crate::history::{History, Hold, Reign, Sighting};
use crate::ms;

pub fn check(history: &History) -> Verdict {
    // A disk that is not synced at each write can bring a deleted value back.
    let is_excused = |hit: &Sighting, delete: &Sighting| {
        // A read that begins while its shard is down is held for the next reign.
        let may_answer = |reign: &Reign| {
            let is_between =
                |other: &Reign| other.shard == reign.shard && other.to >= hit.at && other.from < reign.from;
            reign.from <= hit.at || !history.reigns.iter().any(is_between)
        };
        let mut reigns = history.reigns.iter().filter(|reign| reign.from >= delete.at && may_answer(reign));
        history.may_revive
            && reigns.any(|it| history.successions[&(it.shard, it.epoch)] == Succession::Restart)
    };
    let mut stale = stale_hits(&history.hits, &history.invalidations);
    if let Some((hit, delete)) = stale.find(|(hit, delete)| !is_excused(hit, delete)) {
        return Promise::NoStaleFill
            .broken(format!("a read began after {delete:?} was acknowledged: {hit:?}"));
    }
    for (index, one) in history.holds.iter().enumerate() {
        for other in history.holds[..index].iter().filter(|other| other.key == one.key) {
            let (first, second) = if one.token < other.token { (one, other) } else { (other, one) };
            if first.token == second.token || second.granted < first.called {
                return Promise::RisingTokens.broken(format!("{second:?} came before {first:?}"));
            }
            if second.granted < end_of(first) && !has_restarted(history, first, second) {
                return Promise::ConfirmedWritesSurvive.broken(format!("{second:?} began during {first:?}"));
            }
        }
    }
    Ok(())
}

/// Each read from the cache that gave an older version than one whose delete had been acknowledged.
pub fn stale_hits<'a>(
    hits: &'a [Sighting],
    deletes: &'a [Sighting],
) -> impl Iterator<Item = (&'a Sighting, &'a Sighting)> {
    hits.iter().filter_map(|hit| {
        let outdates = |it: &&Sighting| it.key == hit.key && it.at < hit.at && it.version > hit.version;
        Some(hit).zip(deletes.iter().find(outdates))
    })
}

/// Until when its owner could be sure of it. Deadlines are whole milliseconds.
fn end_of(hold: &Hold) -> std::time::Duration {
    let expiry = hold.renewed + hold.ttl - drift_over(hold.ttl) - ms(1);
    hold.released.map_or(expiry, |released| released.min(expiry))
}

fn has_restarted(history: &History, first: &Hold, second: &Hold) -> bool {
    history.reigns.iter().any(|reign| {
        history.successions.get(&(reign.shard, reign.epoch)) == Some(&Succession::Restart)
            && (first.called..=second.granted).contains(&reign.from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::story::Story;

    #[test]
    fn an_old_version_after_a_delete_is_caught() {
        let broken = |version, at| {
            let (mut story, sighting) =
                (Story::new(), |version, at| Sighting { key: "k".into(), version, at: ms(at) });
            (story.0.invalidations, story.0.hits) = (vec![sighting(2, 100)], vec![sighting(version, at)]);
            story.broken()
        };
        assert_eq!([broken(1, 99), broken(2, 101), broken(1, 101)], [None, None, Some(Promise::NoStaleFill)]);
    }

    #[test]
    fn a_second_holder_is_caught_unless_the_shard_restarted_and_a_falling_token_always() {
        let broken = |succession, token, at| {
            let hold = |token, at| {
                let (called, granted) = (ms(at), ms(at + 5));
                Hold {
                    key: "k".into(),
                    token,
                    called,
                    granted,
                    renewed: called,
                    ttl: ms(900),
                    released: None,
                }
            };
            let mut story = Story::new().then(succession, 500);
            story.0.holds = vec![hold(7, 100), hold(token, at)];
            story.broken()
        };
        assert_eq!(broken(Succession::Promotion, 8, 1000), None);
        assert_eq!(broken(Succession::Promotion, 8, 600), Some(Promise::ConfirmedWritesSurvive));
        assert_eq!(broken(Succession::Restart, 8, 600), None);
        assert_eq!(broken(Succession::Restart, 6, 2000), Some(Promise::RisingTokens));
    }
}
