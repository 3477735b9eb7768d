commands! {
    PubSubCommand => |member| Command::PubSub(member);

    Subscribe     "subscribe"             -2  []                    [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    PSubscribe    "psubscribe"            -2  []                    [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    SSubscribe    "ssubscribe"            -2  [rest(1, "not_key")]  [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    Unsubscribe   "unsubscribe"           -1  []                    [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    PUnsubscribe  "punsubscribe"          -1  []                    [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    SUnsubscribe  "sunsubscribe"          -1  [rest(1, "not_key")]  [PUBSUB NOSCRIPT LOADING STALE]  "pubsub";
    Publish       "publish"                3  []                    [PUBSUB LOADING STALE FAST]      "pubsub";
    SPublish      "spublish"               3  [one(1, "not_key")]   [PUBSUB LOADING STALE FAST]      "pubsub";
    Channels      "pubsub|channels"       -2  []                    [PUBSUB LOADING STALE]           "pubsub";
    ShardChannels "pubsub|shardchannels"  -2  []                    [PUBSUB LOADING STALE]           "pubsub";
    NumSub        "pubsub|numsub"         -2  []                    [PUBSUB LOADING STALE]           "pubsub";
    ShardNumSub   "pubsub|shardnumsub"    -2  []                    [PUBSUB LOADING STALE]           "pubsub";
    NumPat        "pubsub|numpat"          2  []                    [PUBSUB LOADING STALE]           "pubsub";
}
