//! A standalone node's log, which only its disk reads.

use seawall_wire::io::Platform;
use seawall_wire::topology::Position;

use super::Replicator;
use super::lead::LINGER;

pub async fn keep_cutting<P: Platform>(replicator: &Replicator<P>) -> ! {
    let (shared, recorder) = (&*replicator.shared, &replicator.recorder);
    shared.store.lanes().start(recorder.position.get().offset + 1);
    shared.store.lanes().set_logging(shared.config.keeping.has_log());
    recorder.is_leading.set(true);
    shared.change_storage(|storage| storage.is_loading = false);
    loop {
        let lingering = async {
            shared.cut_soon.notified().await;
            shared.platform.sleep(LINGER).await;
        };
        tokio::select! { biased; () = shared.cut_now.notified() => {}, () = lingering => {} }
        cut(replicator);
    }
}

pub fn cut<P: Platform>(Replicator { shared, recorder, .. }: &Replicator<P>) {
    let position = Position { epoch: 0, offset: recorder.position.get().offset + 1 };
    recorder.on_frame(position, &shared.store.lanes().cut(), false);
}
