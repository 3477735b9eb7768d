//! Locks and the rate limiter.

use crate::Bench;
use crate::blocking::block;
use crate::fills::resume;
use crate::transcripts::transcript;

#[test]
fn only_its_owner_renews_or_releases_a_lock() {
    transcript(
        "LOCK.ACQUIRE job ann PX 100  => 1
         LOCK.ACQUIRE job bob PX 100  => nil
         SET job bob NX               => nil
         LOCK.RENEW job bob PX 500    => 0
         LOCK.RELEASE job bob         => 0
         LOCK.ACQUIRE job ann PX 200  => 1
         LOCK.RENEW job ann PX 500    => 1
         @advance 501
         LOCK.RENEW job ann PX 500    => 0
         LOCK.ACQUIRE job b:b EX 1    => 2
         GET job                      => lock:2:b:b
         LOCK.RELEASE job b:b         => 1
         SET job lock:9:ann           => OK
         LOCK.RELEASE job ann         => 0
         LOCK.ACQUIRE job ann PX 0    => -ERR invalid expire time in 'lock.acquire' command
         LOCK.ACQUIRE job ann PX 1 X  => -ERR syntax error",
    );
}

#[test]
fn a_free_lock_is_kept_for_whoever_has_waited_longest() {
    let mut bench = Bench::primary();
    assert_eq!(bench.run("LOCK.ACQUIRE job first PX 100"), "1");
    let waiters =
        ["a", "b", "c"].map(|owner| block(&bench, &format!("LOCK.ACQUIRE job {owner} PX 100 WAIT 900")));
    assert_eq!(
        [bench.run("LOCK.RELEASE job first"), bench.run("LOCK.ACQUIRE job late PX 100")],
        ["1", "nil"]
    );
    bench.open(1).retry(&waiters[2]);
    assert_eq!([2, 1, 0].map(|at| resume(&bench, &waiters[at])), [None, None, Some("2".into())]);
    bench.now_ms += 101;
    bench.expire();
    bench.open(1).unblock(&waiters[1]);
    assert_eq!(resume(&bench, &waiters[2]), Some("3".into()));
}

#[test]
fn a_throttle_admits_its_burst_and_then_its_rate() {
    transcript(
        "CL.THROTTLE user 15 30 60 1  => 0 16 15 -1 2
         CL.THROTTLE k 4 1 1 6        => 1 5 5 -1 0
         CL.THROTTLE k 4 1 1 4        => 0 5 1 -1 4
         CL.THROTTLE k 4 1 1          => 0 5 0 -1 5
         CL.THROTTLE k 4 1 1          => 1 5 0 1 5
         @advance 3000
         CL.THROTTLE k 4 1 1          => 0 5 2 -1 3
         @advance 100
         CL.THROTTLE k 4 1 1          => 0 5 1 -1 4
         CL.THROTTLE k 4 1 1 0        => 0 5 1 -1 4
         CL.THROTTLE k 4 1 1 5        => 1 5 1 4 4
         CL.THROTTLE fast 9 4000 1 3  => 0 10 7 -1 1
         CL.THROTTLE fast 9 4000 1 7  => 0 10 0 -1 1
         @advance 1
         CL.THROTTLE fast 9 4000 1 0  => 0 10 4 -1 1
         @advance 4000
         EXISTS k fast user           => 0
         CL.THROTTLE k 4 0 1          => -ERR zero rates are not supported
         CL.THROTTLE k -1 1 1         => -ERR value is not an integer or out of range
         CL.THROTTLE k 99999999999 1 1 => -ERR value is not an integer or out of range",
    );
}
