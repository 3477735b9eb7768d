//! A listening port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use super::Platform;

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {on}: {}", self.remedy())]
pub struct ListenError {
    on: SocketAddr,
    flag: &'static str,
    cause: io::Error,
}

impl ListenError {
    fn remedy(&self) -> String {
        let flag = self.flag;
        match self.cause.kind() {
            io::ErrorKind::AddrInUse => {
                format!("the port is in use; stop what uses it or choose another {flag}")
            }
            io::ErrorKind::AddrNotAvailable => {
                "this machine has no such address; choose another --bind".into()
            }
            io::ErrorKind::PermissionDenied => format!("permission denied; choose a {flag} above 1023"),
            _ => self.cause.to_string(),
        }
    }
}

pub struct Port<P: Platform> {
    platform: P,
    listener: P::Listener,
}

impl<P: Platform> Port<P> {
    /// `flag` is the flag that chose the port, for the error message.
    pub async fn open(platform: &P, on: SocketAddr, flag: &'static str) -> Result<Self, ListenError> {
        let listener = platform.listen(on).await.map_err(|cause| ListenError { on, flag, cause })?;
        Ok(Self { platform: platform.clone(), listener })
    }

    /// A failure, such as running out of file descriptors, pauses accepting and nothing else.
    pub async fn accept(&self) -> (P::Stream, SocketAddr) {
        let mut warned = false;
        loop {
            match self.platform.accept(&self.listener).await {
                Ok(accepted) => return accepted,
                Err(error) if !std::mem::replace(&mut warned, true) => {
                    tracing::warn!(%error, "cannot accept connections for now");
                }
                Err(_) => self.platform.sleep(ACCEPT_PAUSE).await,
            }
        }
    }
}
