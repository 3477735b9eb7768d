//! `CONFIG` on a node.

use crate::standalone::Server;

#[test]
fn config_set_changes_every_setting_or_none() {
    let server = Server::start("");
    server.client().transcript(
        "CONFIG SET hash-max-ziplist-value 1kb LAZYFREE-lazy-expire YES => +OK
         CONFIG GET hash-max-*-value      => [hash-max-listpack-value 1024 hash-max-ziplist-value 1024]
         CONFIG GET LazyFree-lazy-expire  => [LazyFree-lazy-expire yes]
         CONFIG SET hz 50 dir /           => -ERR Unknown option or number of arguments for CONFIG SET - 'dir'
         CONFIG SET hz 50 HZ 60           => -ERR CONFIG SET failed (possibly related to argument 'HZ') - duplicate parameter
         CONFIG SET hz 50 activedefrag 1  => -ERR CONFIG SET failed (possibly related to argument 'activedefrag') - argument must be 'yes' or 'no'
         CONFIG SET hz 50 appendonly yes  => -ERR CONFIG SET failed (possibly related to argument 'appendonly') - can't set immutable config
         CONFIG SET hz 50 databases       => -ERR syntax error
         CONFIG GET hz                    => [hz 10]
         CONFIG SET appendonly no         => +OK",
    );
}

#[test]
fn resetstat_starts_the_counts_again_and_client_ids_go_on() {
    let server = Server::start("");
    let mut client = server.client();
    client.transcript(
        "GET a             => $-1
         GET a             => $-1
         CONFIG RESETSTAT  => +OK
         GET a             => $-1",
    );
    assert_eq!([client.info("keyspace_misses"), client.info("total_connections_received")], ["1", "0"]);
    assert!(client.call("INFO commandstats").contains("cmdstat_get:calls=1,"));
    server.client().transcript("CLIENT ID => :2");
}
