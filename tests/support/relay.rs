//! Forwards a port, so that a test can break the connections through it.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use super::address;

pub struct Relay {
    port: u16,
    streams: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    pub fn start(port: u16, target: u16) -> Self {
        let listener = TcpListener::bind(address(port)).unwrap();
        let relay = Self { port, streams: Arc::default() };
        let streams = Arc::downgrade(&relay.streams);
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Some(streams) = streams.upgrade() else { return };
                let Ok(far) = TcpStream::connect(address(target)) else { continue };
                streams.lock().unwrap().push(near.try_clone().unwrap());
                forward(&near, &far);
                forward(&far, &near);
            }
        });
        relay
    }

    /// Breaks every open connection. New ones still get through.
    pub fn cut(&self) {
        for stream in self.streams.lock().unwrap().drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // One more connection shows the accepting thread that the relay is gone.
        self.streams = Arc::default();
        let _ = TcpStream::connect(address(self.port));
    }
}

fn forward(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        let _ = to.shutdown(Shutdown::Both);
    });
}
