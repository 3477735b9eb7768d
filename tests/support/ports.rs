//! Blocks of free ports, below the range that systems give to outgoing connections.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;

use tokio::net::TcpSocket;

const ALL: Range<u16> = 22_000..24_000;
const BLOCK: u16 = 20;

pub fn address(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

/// Listening on a block's last port claims it against other tests, in any process.
pub struct Ports {
    first: u16,
    _claim: TcpListener,
}

impl Ports {
    pub fn claim() -> Self {
        let claim = |first: u16| {
            let last = first + BLOCK - 1;
            let claim = TcpListener::bind((Ipv4Addr::LOCALHOST, last)).ok()?;
            (first..last).all(is_free).then_some(Self { first, _claim: claim })
        };
        ALL.step_by(BLOCK.into()).find_map(claim).expect("a block of ports is free")
    }

    pub fn at(&self, index: usize) -> u16 {
        assert!(index < usize::from(BLOCK) - 1);
        self.first + index as u16
    }
}

/// It does not listen, because another test's fork could keep that socket open for a moment.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}
