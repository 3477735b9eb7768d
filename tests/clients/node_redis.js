// Runs node-redis against the cluster whose redirect port is the argument.
const assert = require("node:assert/strict");
const { createCluster } = require("redis");

async function main() {
  const cluster = createCluster({ rootNodes: [{ url: `redis://127.0.0.1:${process.argv[2]}` }] });
  await cluster.connect();

  const keys = Array.from({ length: 100 }, (_, n) => `key:${n}`);
  await Promise.all(keys.map((key) => cluster.set(key, key, { EX: 1000 })));
  assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);

  const replies = await cluster.multi().hSet("{u}:h", "f", "v").hGet("{u}:h", "f").incr("{u}:n").exec();
  assert.deepEqual(replies, [1, "v", 1]);

  const [near, far] = cluster.getMasters().map((master) => master.client);
  const subscriber = near.duplicate();
  await subscriber.connect();
  let hear;
  const heard = new Promise((resolve) => (hear = resolve));
  await subscriber.subscribe("news", hear);
  await far.publish("news", "hello");
  assert.equal(await heard, "hello");

  await subscriber.quit();
  await cluster.disconnect();
  console.log("done");
}

main();
