commands! {
    /// The commands that need nothing but the connection, which nodes and routers answer alike.
    SessionCommand => |member| Command::Session(member);

    Ping           "ping"            -1  []  [FAST]                                              "connection";
    Echo           "echo"             2  []  [LOADING STALE FAST]                                "connection";
    Hello          "hello"           -1  []  [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY]    "connection";
    Auth           "auth"            -2  []  [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY]    "connection";
    Quit           "quit"            -1  []  [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY]    "connection";
    Reset          "reset"            1  []  [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY]    "connection";
    Select         "select"           2  []  [LOADING STALE FAST ROAMING]                        "connection";
    ReadOnly       "readonly"         1  []  [LOADING STALE FAST]                                "connection";
    ReadWrite      "readwrite"        1  []  [LOADING STALE FAST]                                "connection";
    Asking         "asking"           1  []  [FAST]                                              "connection";
    Time           "time"             1  []  [LOADING STALE FAST]                                "";
    Client         "client"          -2  []  []                                                  "";
    ClientHelp     "client|help"      2  []  [LOADING STALE]                                     "connection";
    ClientId       "client|id"        2  []  [NOSCRIPT LOADING STALE]                            "connection";
    ClientGetName  "client|getname"   2  []  [NOSCRIPT LOADING STALE]                            "connection";
    ClientSetName  "client|setname"   3  []  [NOSCRIPT LOADING STALE]                            "connection";
    ClientSetInfo  "client|setinfo"   4  []  [NOSCRIPT LOADING STALE]                            "connection";
    Command        "command"         -1  []  [LOADING STALE]                                     "connection";
    CommandHelp    "command|help"     2  []  [LOADING STALE]                                     "connection";
    CommandCount   "command|count"    2  []  [LOADING STALE]                                     "connection";
    CommandInfo    "command|info"    -2  []  [LOADING STALE]                                     "connection";
    CommandDocs    "command|docs"    -2  []  [LOADING STALE]                                     "connection";
    CommandList    "command|list"    -2  []  [LOADING STALE]                                     "connection";
    CommandGetKeys "command|getkeys" -3  []  [LOADING STALE]                                     "connection";
    CommandGetKeysAndFlags "command|getkeysandflags" -3  []  [LOADING STALE]                     "connection";
    PubSub         "pubsub"          -2  []  []                                                  "";
    PubSubHelp     "pubsub|help"      2  []  [LOADING STALE]                                     "";
    Slowlog        "slowlog"         -2  []  []                                                  "";
    SlowlogHelp    "slowlog|help"     2  []  [LOADING STALE]                                     "";
    Latency        "latency"         -2  []  []                                                  "";
    LatencyHelp    "latency|help"     2  []  [LOADING STALE]                                     "";
    Config         "config"          -2  []  []                                                  "";
    ConfigHelp     "config|help"      2  []  [LOADING STALE]                                     "";
    Object         "object"          -2  []  []                                                  "";
    ObjectHelp     "object|help"      2  []  [LOADING STALE]                                     "keyspace";
    Memory         "memory"          -2  []  []                                                  "";
    MemoryHelp     "memory|help"      2  []  [LOADING STALE]                                     "";
    Script         "script"          -2  []  []                                                  "";
    ScriptHelp     "script|help"      2  []  [LOADING STALE]                                     "scripting";
    Function       "function"        -2  []  []                                                  "";
    FunctionHelp   "function|help"    2  []  [LOADING STALE]                                     "scripting";
    Cluster        "cluster"         -2  []  []                                                  "";
    ClusterHelp    "cluster|help"     2  []  [LOADING STALE]                                     "";
}
