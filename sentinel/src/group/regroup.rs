//! An operator's change to the group. One entry records it, and any leader then carries it out.

use std::collections::{BTreeMap, BTreeSet};

use openraft::{AsyncRuntime, ChangeMembers};
use seawall_wire::address::{Address, Name};
use seawall_wire::io::Platform;

use super::plan::{Card, can_decide};
use crate::admin::{COMMIT_LIMIT, Regroup, Response, SentinelStatus};
use crate::change::Change;
use crate::raft::{Admission, Command, SentinelId};
use crate::sentinel::Core;

const MAX_SENTINELS: usize = 9;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("there is no sentinel {0}; `seawall cluster status` lists them")]
    NoSuchSentinel(Name),
    #[error("cannot reach a sentinel at {0} ({1}); start it first, with the group and itself as its --peers")]
    Unreachable(Address, std::io::Error),
    #[error(
        "the sentinel at {0} has been in another group, or was removed from this one; \
         start it on an empty --dir, with the group and itself as its --peers"
    )]
    NotBlank(Address),
    #[error("the sentinel at {0} announces {1}, where the group does not find it; correct its --announce")]
    WrongAnnounce(Address, Address),
    #[error("the group has a sentinel named {0}; give the new one another --name")]
    SameName(Name),
    #[error("sentinel {0} cannot replace itself")]
    Itself(Name),
    #[error("a group has at most {MAX_SENTINELS} sentinels")]
    TooMany,
    #[error("{0} is the only sentinel; add another first, or replace it")]
    Last(Name),
    #[error(
        "without {0}, no majority of the sentinels would be up; start or remove those that are down first"
    )]
    NoMajority(Name),
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn regroup(&self, Regroup { add, remove, dry_run }: Regroup) -> Result<Response, String> {
        let (newcomer, leaver) = self.check_regroup(add, remove).await.map_err(|it| it.to_string())?;
        let cluster = self.cluster().expect("a leader has a membership");
        let replaces = leaver.as_ref().map(|leaver| leaver.id);
        match (newcomer.as_ref().filter(|card| !self.is_member(card.id)), replaces) {
            _ if dry_run => {}
            (Some(card), _) => {
                let seats = BTreeMap::from([(card.id, card.seat(cluster, Admission::Added { replaces }))]);
                let adding = self.raft.change_membership(ChangeMembers::AddNodes(seats), true);
                if !matches!(self.platform.timeout(COMMIT_LIMIT, adding).await, Ok(Ok(_))) {
                    return Err("the group is changing; see `seawall cluster status` and try again".into());
                }
                tracing::info!("an operator adds the sentinel {}", card.name);
            }
            (None, Some(id)) => _ = self.write(Command::Change(Change::RemoveSentinel(id))).await?,
            (None, None) => {}
        }
        self.roster.changed.notify_one();
        Ok(Response::Regrouping {
            added: newcomer.map(|card| (card.id, card.name)),
            removed: leaver.map(|leaver| (leaver.id, leaver.name)),
        })
    }

    async fn check_regroup(
        &self,
        add: Option<Address>,
        remove: Option<Name>,
    ) -> Result<(Option<Card>, Option<SentinelStatus>), Refusal> {
        let newcomer = match add {
            Some(address) => Some(self.meet_newcomer(address).await?),
            None => None,
        };
        let mut group = self.sentinels(None);
        let is_newcomer = |it: &SentinelStatus| newcomer.as_ref().is_some_and(|card| card.id == it.id);
        let find = |name: Name| {
            let named = group.iter().filter(|it| it.name == name || Name::from(&it.address) == name);
            named
                .min_by_key(|it| (is_newcomer(it), it.reachable))
                .cloned()
                .ok_or(Refusal::NoSuchSentinel(name))
        };
        let leaver = remove.map(find).transpose()?;
        let is_leaver = |it: &SentinelStatus| leaver.as_ref().is_some_and(|leaver| leaver.id == it.id);
        if let Some(namesake) = group.iter().find(|it| {
            newcomer.as_ref().is_some_and(|card| card.name == it.name && card.id != it.id)
                && (it.reachable || !is_leaver(it))
        }) {
            return Err(Refusal::SameName(namesake.name.clone()));
        }
        group.retain(|it| !is_leaver(it) && !self.is_removed(it.id));
        let joining = newcomer.iter().map(|card| card.id).filter(|id| !self.is_member(*id));
        if group.len() + joining.clone().count() > MAX_SENTINELS {
            return Err(Refusal::TooMany);
        }
        let voters: BTreeSet<_> = group.iter().filter(|it| it.votes).map(|it| it.id).chain(joining).collect();
        let answers = |id| group.iter().all(|it| it.id != id || it.reachable);
        match leaver {
            Some(leaver) if is_newcomer(&leaver) => Err(Refusal::Itself(leaver.name)),
            Some(leaver) if voters.is_empty() => Err(Refusal::Last(leaver.name)),
            Some(leaver) if !can_decide(&voters, answers) => Err(Refusal::NoMajority(leaver.name)),
            _ => Ok((newcomer, leaver)),
        }
    }

    async fn meet_newcomer(&self, address: Address) -> Result<Card, Refusal> {
        let card = match self.introduce(&address).await {
            Ok(card) => card,
            Err(error) => return Err(Refusal::Unreachable(address, error)),
        };
        if self.check_cluster(card.cluster).is_err() || self.is_removed(card.id) {
            return Err(Refusal::NotBlank(address));
        }
        if card.announce != address && !self.introduce(&card.announce).await.is_ok_and(|it| it.id == card.id)
        {
            return Err(Refusal::WrongAnnounce(address, card.announce));
        }
        Ok(card)
    }

    fn is_member(&self, id: SentinelId) -> bool {
        self.with_metrics(|metrics| metrics.membership_config.membership().get_node(&id).is_some())
    }
}
