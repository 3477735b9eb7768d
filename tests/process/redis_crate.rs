//! The `redis` crate's cluster client.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::Duration;

use redis::cluster::{ClusterClientBuilder, cluster_pipe};
use redis::{Commands, ProtocolVersion, PushKind, Value};

use crate::support::{Cluster, address, key_in};

#[test]
fn commands_pipelines_and_messages_reach_every_shard() {
    let cluster = Cluster::start(3, 0);
    let url = |node| format!("redis://{}", address(cluster.port(node)));
    let mut subscriber =
        redis::Client::open(url("node-1") + "?protocol=resp3").unwrap().get_connection().unwrap();
    let (sender, pushes) = mpsc::channel();
    subscriber.set_push_sender(sender);
    subscriber.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    subscriber.subscribe_resp3("news").unwrap();

    for protocol in [ProtocolVersion::RESP2, ProtocolVersion::RESP3] {
        let client = ClusterClientBuilder::new([url("node-0")]).use_protocol(protocol).build().unwrap();
        let (mut connection, mut pipeline) = (client.get_connection().unwrap(), cluster_pipe());
        let keys = [0, 1, 2].map(|shard| key_in(shard, format!("{protocol:?}")));
        keys.iter().for_each(|key| _ = pipeline.set(key, key).ignore().get(key));
        assert_eq!(pipeline.query::<Vec<String>>(&mut connection).unwrap(), keys);
        assert_eq!(connection.del::<_, usize>(&keys).unwrap(), 3);

        let () = connection.hset(&keys[0], "field", 7).unwrap();
        assert_eq!(
            connection.hgetall::<_, BTreeMap<String, i64>>(&keys[0]).unwrap(),
            [("field".into(), 7)].into()
        );

        let () = connection.publish("news", "hello").unwrap();
        let Value::Push { .. } = subscriber.recv_response().unwrap() else { panic!("it was not a push") };
        let push = pushes.try_iter().find(|push| push.kind == PushKind::Message).unwrap();
        assert_eq!(push.data, ["news", "hello"].map(|word| Value::BulkString(word.into())));
    }
}
