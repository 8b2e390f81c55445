"""A realtime subscriber."""

import json


class Stream:
    """`with Stream(client, "notes/*") as stream:` and then `stream.next()`."""

    def __init__(self, client, *topics):
        self._client = client
        self._topics = list(topics)

    def __enter__(self):
        self._response = self._client.send(
            self._client.build_request("GET", "/api/realtime"), stream=True
        )
        self._lines = self._response.iter_lines()
        self.id = self.next()[1]["clientId"]
        body = {"clientId": self.id, "subscriptions": self._topics}
        self._client.post("/api/realtime", json=body).raise_for_status()
        return self

    def next(self):
        """The next event's name and data, or None at the end of the stream."""
        name = None
        for line in self._lines:
            if line.startswith("event:"):
                name = line.removeprefix("event:")
            elif line.startswith("data:"):
                return name, json.loads(line.removeprefix("data:"))
        return None

    def __exit__(self, *_):
        self._response.close()
