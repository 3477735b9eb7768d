//! The settings that `CONFIG SET` changes on a running node. They last until it stops.
//!
//! Each is a number that any thread may read at any time. None names a file.

mod kind;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use kind::Kind;
use kind::Kind::{Bytes, Int};
use kind::{COUNT, FLAG};

use crate::{Config, Fsync, Keeping, Policy};

pub struct Setting {
    /// Its name, and then its aliases.
    pub names: &'static [&'static str],
    pub kind: Kind,
    value: AtomicI64,
}

impl Setting {
    fn new(names: &'static [&'static str], kind: Kind, value: i64) -> Self {
        Self { names, kind, value: value.into() }
    }

    #[inline]
    pub fn get(&self) -> i64 {
        self.value.load(Relaxed)
    }

    pub fn set(&self, value: i64) {
        self.value.store(value, Relaxed);
    }
}

/// Each row is a field of [`Settings`], its names, its kind and its value at the start.
macro_rules! settings {
    (|$config:pat_param| $($(#[$doc:meta])* $field:ident $names:tt $kind:expr => $initial:expr;)*) => {
        pub struct Settings {
            $($(#[$doc])* pub $field: Setting,)*
            remembered: Vec<Setting>,
        }

        impl Settings {
            pub fn new($config: &Config) -> Self {
                Self {
                    $($field: Setting::new(&$names, $kind, $initial),)*
                    remembered: REMEMBERED.iter().map(|&(names, kind, value)| Setting::new(names, kind, value)).collect(),
                }
            }

            pub fn all(&self) -> impl Iterator<Item = &Setting> {
                [$(&self.$field),*].into_iter().chain(&self.remembered)
            }
        }
    };
}

settings! {
    |config|
    maxmemory ["maxmemory"] Bytes => config.maxmemory.min(i64::MAX as u64) as i64;
    maxmemory_policy ["maxmemory-policy"] Kind::Choice(&Policy::NAMES) => config.maxmemory_policy.number.into();
    appendfsync      ["appendfsync"]                Kind::Choice(&Fsync::NAMES) => if let Keeping::Log(fsync) = config.keeping { fsync } else { Fsync::EverySecond } as i64;
    keyspace_events  ["notify-keyspace-events"]     Kind::Events       => 0;
    slowlog_micros   ["slowlog-log-slower-than"]    Int(-1, i64::MAX)  => 10_000;
    slowlog_len      ["slowlog-max-len"]            Int(0, 100_000)    => 128;
    latency_millis   ["latency-monitor-threshold"]  COUNT              => 0;
    tracked_keys     ["tracking-table-max-keys"]    COUNT              => 1_000_000;
    busy_millis      ["busy-reply-threshold", "lua-time-limit"]  COUNT => 5000;
    script_millis    ["script-time-limit"]          Int(1, i64::MAX)   => 30_000;
}

impl Settings {
    pub fn fsync(&self) -> Fsync {
        Fsync::ALL[self.appendfsync.get() as usize]
    }

    pub fn slowlog_threshold(&self) -> Duration {
        self.slowlog_micros.get().try_into().map_or(Duration::MAX, Duration::from_micros)
    }

    pub fn latency_threshold(&self) -> Duration {
        match self.latency_millis.get() {
            0 => Duration::MAX,
            millis => Duration::from_millis(millis as u64),
        }
    }

    pub fn tracked_keys_limit(&self) -> usize {
        match self.tracked_keys.get() {
            0 => usize::MAX,
            limit => limit as usize,
        }
    }
}

/// These tune Redis's own internals. Tools send them, so they are remembered, and change nothing.
const REMEMBERED: &[(&[&str], Kind, i64)] = &[
    (&["active-defrag-cycle-max"], Int(1, 99), 25),
    (&["active-defrag-cycle-min"], Int(1, 99), 1),
    (&["active-defrag-ignore-bytes"], Bytes, 100 << 20),
    (&["active-defrag-max-scan-fields"], COUNT, 1000),
    (&["active-defrag-threshold-lower"], Int(0, 1000), 10),
    (&["active-defrag-threshold-upper"], Int(0, 1000), 100),
    (&["active-expire-effort"], Int(1, 10), 1),
    (&["activedefrag"], FLAG, 0),
    (&["activerehashing"], FLAG, 1),
    (&["dynamic-hz"], FLAG, 1),
    (&["hash-max-listpack-entries", "hash-max-ziplist-entries"], COUNT, 512),
    (&["hash-max-listpack-value", "hash-max-ziplist-value"], Bytes, 64),
    (&["hll-sparse-max-bytes"], Bytes, 3000),
    (&["hz"], Int(0, i32::MAX as i64), 10),
    (&["jemalloc-bg-thread"], FLAG, 1),
    (&["lazyfree-lazy-eviction"], FLAG, 0),
    (&["lazyfree-lazy-expire"], FLAG, 0),
    (&["lazyfree-lazy-server-del"], FLAG, 0),
    (&["lazyfree-lazy-user-del"], FLAG, 0),
    (&["lazyfree-lazy-user-flush"], FLAG, 0),
    (&["lfu-decay-time"], Int(0, i32::MAX as i64), 1),
    (&["lfu-log-factor"], Int(0, i32::MAX as i64), 10),
    (&["list-compress-depth"], Int(0, i32::MAX as i64), 0),
    (&["list-max-listpack-size", "list-max-ziplist-size"], Int(i32::MIN as i64, i32::MAX as i64), -2),
    (&["maxmemory-eviction-tenacity"], Int(0, 100), 10),
    (&["maxmemory-samples"], Int(1, 64), 5),
    (&["rdbcompression"], FLAG, 1),
    (&["replica-lazy-flush", "slave-lazy-flush"], FLAG, 0),
    (&["set-max-intset-entries"], COUNT, 512),
    (&["set-max-listpack-entries"], COUNT, 128),
    (&["set-max-listpack-value"], COUNT, 64),
    (&["stream-node-max-bytes"], Bytes, 4096),
    (&["stream-node-max-entries"], COUNT, 100),
    (&["zset-max-listpack-entries", "zset-max-ziplist-entries"], COUNT, 128),
    (&["zset-max-listpack-value", "zset-max-ziplist-value"], Bytes, 64),
];
