"""What has no counterpart on PocketBase to compare with, or is unsafe to try there."""

from concurrent.futures import ThreadPoolExecutor

NOTES = "/api/collections/notes/records"


def test_upsert_inserts_and_then_updates(start):
    hooks = """routerAdd("POST", "/put/{text}", (e) => void e.app.db()
      .upsert("notes", { id: "one", text: e.request.pathValue("text") }, "id").execute());"""
    scripted = start(hooks)
    for text in ("a", "b"):
        assert scripted.request("POST", f"/put/{text}")[0] == 200
        assert scripted.notes() == [text]


def test_closures_inside_and_outside_transactions_serve_many_threads(start):
    scripted = start("""
      let before = 0, inside = 0;
      $app.onRecordCreateRequest().bindFunc((e) => { before++; sleep(1); e.next(); });
      $app.onRecordCreateExecute().bindFunc((e) => { e.record.set("text", ++inside); e.next(); });
      routerAdd("POST", "/direct", (e) => e.app.runInTransaction((app) => {
        sleep(1);
        app.save(new Record(app.findCollectionByNameOrId("notes")));
      }));
    """)
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(
            lambda path: scripted.request("POST", path, {}), [NOTES, "/direct"] * 20
        )
        assert {status for status, _ in answers} == {200}
    assert sorted(map(int, scripted.notes())) == list(range(1, 41))


def test_a_closure_bound_by_a_migration_outlives_it(start):
    migration = """migrate((app) => {
      const text = "kept";
      app.onRecordCreate("notes").bindFunc((e) => { e.record.set("text", text); e.next(); });
    });"""
    scripted = start(files={"pb_migrations/2_bind.js": migration})
    assert (scripted.add_note("sent"), scripted.notes()) == (200, ["kept"])


def test_a_request_can_bind_a_function_but_not_a_closure(start, logged):
    scripted = start("""
      routerAdd("GET", "/plain", (e) => void e.app.onRecordCreate().bindFunc((own) => {
        own.record.set("text", $security.md5("").length);
        own.next();
      }));
      routerAdd("GET", "/closure", (e) => void e.app.onRecordCreate().bindFunc((own) => e.auth));
    """)
    with ThreadPoolExecutor(1) as thread:
        answers = thread.map(lambda path: scripted.request("GET", path)[0], ["/plain", "/closure"])
        assert list(answers) == [200, 400]
    assert "binding a closure after the start is not supported" in logged[-1]
    assert (scripted.add_note("sent"), scripted.notes()) == (200, ["32"])


def test_only_a_rollback_of_its_own_transaction_withdraws_an_answer(start):
    scripted = start("""
      routerAdd("POST", "/{first}", (e) => {
        if (e.request.pathValue("first") === "refusal") e.json(403, "first");
        try {
          e.app.runInTransaction(() => { e.json(201, "undone"); throw new Error("undo"); });
        } catch {}
        e.json(200, "last");
      });
    """)
    assert scripted.request("POST", "/refusal") == (403, "first")
    assert scripted.request("POST", "/nothing") == (200, "last")


def test_the_first_answer_of_a_python_hook_stands(start, logged):
    hooks = """
def setup(app):
    @app.on.record_create_request("notes")
    def refuse(e):
        e.json(401, "no")
        e.redirect(302, "/in")
        e.next()
"""
    assert start(files={"pb_hooks/refuse.py": hooks}).request("POST", NOTES, {}) == (401, "no")
    assert "second answer dropped {'sent': 401, 'dropped': 200" in logged[-1]
