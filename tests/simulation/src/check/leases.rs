//! P1: a shard's reigns follow one another, and nothing is answered outside them.

use super::{Promise, Verdict};
use crate::history::{History, Reign};

pub fn check(history: &History) -> Verdict {
    no_overlap(&history.reigns)?;
    let mut answered = history.operations.iter().filter(|operation| operation.reply().is_some());
    match answered.find(|operation| history.epochs_of(operation).is_none()) {
        Some(operation) => {
            Promise::OneLeaseHolder.broken(format!("no node held the lease during {operation}"))
        }
        None => Ok(()),
    }
}

pub fn no_overlap(reigns: &[Reign]) -> Verdict {
    for (index, one) in reigns.iter().enumerate() {
        for other in reigns[..index].iter().filter(|other| other.shard == one.shard) {
            let (old, new) = if one.epoch < other.epoch { (one, other) } else { (other, one) };
            if old.epoch == new.epoch || old.to >= new.from {
                return Promise::OneLeaseHolder.broken(format!(
                    "shard {} was leased in epoch {} until {:.3?}, and by another node in epoch {} from {:.3?}",
                    old.shard, old.epoch, old.to, new.epoch, new.from
                ));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use seawall_wire::topology::Succession::{Promotion, Restart};

    use crate::check::Promise::OneLeaseHolder;
    use crate::check::story::Story;
    use crate::ms;

    #[test]
    fn a_lease_that_outlasts_the_start_of_the_next_is_caught_even_across_a_restart() {
        for succession in [Promotion, Restart] {
            let mut story = Story::new().then(succession, 1000);
            assert_eq!(story.broken(), None);
            story.0.reigns[0].to = ms(1000);
            assert_eq!(story.broken(), Some(OneLeaseHolder));
        }
    }

    #[test]
    fn two_nodes_in_one_epoch_are_caught() {
        let mut story = Story::new().then(Promotion, 1000);
        story.0.reigns[1].epoch = 1;
        assert_eq!(story.broken(), Some(OneLeaseHolder));
    }

    #[test]
    fn a_reply_between_two_reigns_is_caught() {
        assert_eq!(Story::new().then(Promotion, 1000).append(993).broken(), Some(OneLeaseHolder));
    }
}
