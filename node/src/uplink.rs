//! Keeps one of a replica's links to its primary open.

use std::io;
use std::time::Duration;

use seawall_wire::address::Address;
use seawall_wire::io::Platform;
use seawall_wire::peer::{Hello, Link, OtherProtocol, Purpose};

use crate::shared::Shared;

/// A new primary may learn of its role a moment after its replicas do.
const FIRST_PAUSE: Duration = Duration::from_millis(2);

/// Runs `session` on a new link each time that it fails.
pub async fn keep<P: Platform>(
    shared: &Shared<P>,
    primary: &Address,
    purpose: Purpose,
    mut session: impl AsyncFnMut(Link<P::Stream>) -> io::Result<!>,
) -> ! {
    let hello =
        Hello { cluster: shared.inspect(|agent| agent.topology().map(|known| known.cluster)), purpose };
    let (platform, mut pause) = (&shared.platform, FIRST_PAUSE);
    let mut other_protocol = None;
    loop {
        let began = platform.now();
        let Err(error) = async { session(Link::dial(&shared.dialer, primary, &hello).await?).await }.await;
        tracing::debug!(%primary, ?purpose, %error, "no link to the primary; retrying");
        if OtherProtocol::behind(&error).is_some_and(|other| other_protocol.replace(other) != Some(other)) {
            tracing::warn!(%primary, %error, "cannot follow the primary");
        }
        let has_lasted = platform.now().since(began) > shared.tick();
        pause = if has_lasted { FIRST_PAUSE } else { (2 * pause).min(shared.tick()) };
        platform.sleep(pause).await;
    }
}
