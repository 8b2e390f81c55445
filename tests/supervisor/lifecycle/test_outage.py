def test_an_app_that_keeps_failing_to_start_answers_503_until_it_is_mended(site):
    site.add_stand_in("broken", "crash")
    site.launch().wait_for("broken", "backoff")
    status, body = site.http("broken", "/api/health")
    assert (status, body["status"]) == (503, 503)
    assert "stand-in" not in body["message"]
    assert site.http("broken", "/api/batch", {"text": "x" * 5_000_000})[0] == 503
    site.set_fault("broken", None)
    site.wait_for("broken", "ready")
    assert {site.http("broken", "/")[0] for _ in range(20)} == {200}
