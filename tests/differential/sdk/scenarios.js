// Drives a server with the official SDK: node scenarios.js URL PASSWORD SCENARIO
import assert from "node:assert/strict";
import { EventSource } from "eventsource";
import PocketBase from "pocketbase";

globalThis.EventSource = EventSource;
const [url, password, scenario] = process.argv.slice(2);

async function signIn(name, collection = "users") {
  const client = new PocketBase(url);
  await client.collection(collection).authWithPassword(`${name}@example.com`, password);
  return client;
}

// A subscription callback, and a promise of its first `count` events.
function collect(count) {
  const events = [];
  let callback;
  const done = new Promise((resolve) => {
    callback = (event) => events.push(event) === count && resolve(events);
  });
  return [callback, done];
}

const scenarios = {
  async auth() {
    const ben = await signIn("ben");
    assert.ok(ben.authStore.isValid && !ben.authStore.isSuperuser);
    assert.equal((await ben.collection("users").authRefresh()).record.email, "ben@example.com");
    assert.ok((await ben.collection("users").listAuthMethods()).password.enabled);
    await assert.rejects(signIn("nobody"), { status: 400 });

    const root = await signIn("root", "_superusers");
    const asBen = await root.collection("users").impersonate(ben.authStore.record.id, 60);
    const notes = await asBen.collection("notes").getFullList();
    assert.deepEqual(new Set(notes.map((note) => note.owner)), new Set([ben.authStore.record.id]));
  },

  async crud() {
    const client = await signIn("ben");
    const posts = client.collection("posts");
    const title = `It's "quoted" \\ and\nbroken`;
    const author = client.authStore.record.id;
    const { id } = await posts.create({ title, author, score: 1, due: new Date(0) });
    assert.equal((await posts.update(id, { "score+": 2 })).score, 3);

    const filter = client.filter("title = {:title} && due < {:now}", { title, now: new Date() });
    const found = await posts.getFirstListItem(filter, { expand: "author" });
    assert.equal(found.expand.author.email, "ben@example.com");
    assert.equal((await posts.getFullList({ batch: 10 })).length, 25);
    await assert.rejects(
      posts.create({ kind: "poem" }),
      (error) => error.response.data.kind.code === "validation_invalid_value",
    );
    assert.ok(await posts.delete(id));
    await assert.rejects(posts.getOne(id), { status: 404 });
  },

  async batch() {
    const client = await signIn("ben");
    const id = "sdk000000000001";
    const good = client.createBatch();
    good.collection("tags").create({ id, name: "first" });
    good.collection("tags").upsert({ id, weight: 4 });
    good.collection("users").update(client.authStore.record.id, {
      avatar: new File(['<svg xmlns="http://www.w3.org/2000/svg"/>'], "me.svg"),
    });
    const [, upserted, user] = await good.send();
    assert.deepEqual([upserted.body.name, upserted.body.weight], ["first", 4]);
    assert.match(user.body.avatar, /^me\w+\.svg$/);

    const bad = client.createBatch();
    bad.collection("tags").delete(id);
    bad.collection("vault").create({});
    await assert.rejects(bad.send(), { status: 400 });
    assert.equal((await client.collection("tags").getOne(id)).name, "first");
  },

  async upload() {
    const root = await signIn("root", "_superusers");
    const fields = [
      { type: "file", name: "files", maxSelect: 2, protected: true },
      { type: "json", name: "data" },
    ];
    await root.collections.create({ name: "uploads", fields });
    const files = [new File(["one"], "one.txt"), new File(["two"], "two.txt")];
    const record = await root.collection("uploads").create({ files, data: { a: [1] } });
    assert.deepEqual(record.data, { a: [1] });

    const token = await root.files.getToken();
    const response = await fetch(root.files.getURL(record, record.files[1], { token }));
    assert.equal(await response.text(), "two");
    assert.equal((await fetch(root.files.getURL(record, record.files[1]))).status, 404);
  },

  async subscribe() {
    const [ada, ben] = [await signIn("ada"), await signIn("ben")];
    const [onNote, notes] = collect(3);
    const [onMatch, matches] = collect(1);
    await ben.collection("notes").subscribe("*", onNote);
    await ben.collection("notes").subscribe("*", onMatch, {
      filter: "text = 'changed'",
      expand: "owner",
      fields: "text,expand.owner.email",
    });

    await ada.collection("notes").create({ text: "withheld", owner: ada.authStore.record.id });
    const { id } = await ada.collection("notes").create({ owner: ben.authStore.record.id });
    await ada.collection("notes").update(id, { text: "changed" });
    await ada.collection("notes").delete(id);

    assert.deepEqual(
      (await notes).map((event) => [event.action, event.record.id]),
      ["create", "update", "delete"].map((action) => [action, id]),
    );
    assert.deepEqual((await matches)[0], {
      action: "update",
      record: { text: "changed", expand: { owner: { email: "ben@example.com" } } },
    });
    await ben.realtime.unsubscribe();
  },
};

await scenarios[scenario]();
console.log("passed");
