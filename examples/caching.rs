//! The recipes of `docs/caching.md`, with the `redis` crate.
//!
//! Start `seawall node --port 6379`, then run `cargo run --example caching -- redis://127.0.0.1:6379`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use redis::{Client, Commands, Connection, RedisResult, cmd};

/// `load` reads the database, and gives `None` for a missing row.
fn cached(
    db: &mut Connection,
    key: &str,
    load: impl Fn() -> anyhow::Result<Option<String>>,
) -> anyhow::Result<Option<String>> {
    let (status, value, token): (String, Option<String>, Option<i64>) =
        cmd("CACHE.GET").arg(key).query(db)?;
    anyhow::ensure!(status != "busy", "{key} is still being loaded");
    let Some(token) = token else { return Ok(value) };
    let loaded = load();
    match &loaded {
        Ok(Some(row)) => cmd("CACHE.SET").arg((key, token, row, "EX", 3600, "STALE", 60)).exec(db)?,
        Ok(None) => cmd("CACHE.ABSENT").arg((key, token, "EX", 30)).exec(db)?,
        Err(_) => cmd("CACHE.RELEASE").arg((key, token)).exec(db)?,
    }
    loaded
}

/// Gives `work` the fencing token. Returns `None` if the lock was not free in time, or was lost.
fn locked<T>(
    db: &mut Connection,
    key: &str,
    owner: &str,
    work: impl FnOnce(i64) -> T,
) -> RedisResult<Option<T>> {
    let token = cmd("LOCK.ACQUIRE").arg((key, owner, "PX", 1500, "WAIT", 5000)).query(db)?;
    let Some(token) = token else { return Ok(None) };
    let outcome = thread::scope(|scope| {
        let ((_working, done), db) = (mpsc::channel::<()>(), &mut *db);
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(500)) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = cmd("LOCK.RENEW").arg((key, owner, "PX", 1500)).exec(db);
            }
        });
        work(token)
    });
    Ok(cmd("LOCK.RELEASE").arg((key, owner)).query::<bool>(db)?.then_some(outcome))
}

type Values = HashMap<String, Option<String>>;

/// `None` once invalidations have stopped coming, after which nothing is kept.
#[derive(Clone)]
struct LocalCache(Arc<Mutex<Option<Values>>>);

impl LocalCache {
    /// `listener` speaks RESP3.
    fn new(mut listener: Connection, prefix: &str) -> RedisResult<Self> {
        cmd("CLIENT").arg(("TRACKING", "ON", "BCAST", "PREFIX", prefix)).exec(&mut listener)?;
        let cache = Self(Arc::new(Mutex::new(Some(HashMap::new()))));
        let shared = cache.clone();
        thread::spawn(move || {
            while let Ok(redis::Value::Push { mut data, .. }) = listener.recv_response() {
                let keys: Option<Vec<String>> = data.pop().and_then(|it| redis::from_redis_value(it).ok()?);
                match (&mut *shared.0.lock().unwrap(), keys) {
                    (Some(values), Some(keys)) => keys.iter().for_each(|key| drop(values.remove(key))),
                    (values, _) => *values = Some(HashMap::new()),
                }
            }
            *shared.0.lock().unwrap() = None;
        });
        Ok(cache)
    }

    /// The lock is held across the read, so that its invalidation cannot come before its value.
    fn get(&self, db: &mut Connection, key: &str) -> RedisResult<Option<String>> {
        let Some(values) = &mut *self.0.lock().unwrap() else { return db.get(key) };
        if !values.contains_key(key) {
            values.insert(key.into(), db.get(key)?);
        }
        Ok(values[key].clone())
    }
}

pub fn demonstrate(url: &str) -> anyhow::Result<()> {
    let client = Client::open(format!("{url}?protocol=resp3"))?;
    let (db, other) = (&mut client.get_connection()?, &mut client.get_connection()?);
    db.del::<_, ()>(&["item:1", "item:2"])?;

    assert!(cached(db, "item:1", || anyhow::bail!("the database is down")).is_err());
    for (key, row) in [("item:1", Some("kettle".to_owned())), ("item:2", None)] {
        assert_eq!(cached(db, key, || Ok(row.clone()))?, row);
        assert_eq!(cached(db, key, || unreachable!("it is cached"))?, row);
    }

    let first = locked(db, "report", "worker-1", |token| {
        thread::sleep(Duration::from_secs(2));
        assert_eq!(
            cmd("LOCK.ACQUIRE").arg(("report", "worker-2", "PX", 1)).query(other).ok(),
            Some(None::<i64>)
        );
        token
    })?;
    assert!(first.is_some() && locked(db, "report", "worker-2", |token| token)? > first);

    let local = LocalCache::new(client.get_connection()?, "item:")?;
    assert_eq!(local.get(db, "item:1")?.as_deref(), Some("kettle"));
    other.set::<_, _, ()>("item:1", "teapot")?;
    let is_fresh = (0..1000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        local.get(db, "item:1").is_ok_and(|value| value.as_deref() == Some("teapot"))
    });
    anyhow::ensure!(is_fresh, "the local copy was never invalidated");
    Ok(())
}

#[cfg(not(test))]
fn main() -> anyhow::Result<()> {
    demonstrate(&std::env::args().nth(1).unwrap_or("redis://127.0.0.1:6379".into()))
}
