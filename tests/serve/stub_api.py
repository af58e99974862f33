"""Replace the server's model routes and its WebSocket in the browser, so that the page's logic needs no training."""

from urllib.parse import parse_qs, urlparse

# Replies to each picture with a pose and `stream.ongoing`, and to {"end": true} with those as ended events.
# The next reply also has `stream.fields`.
# While `stream.isPaused`, replies are withheld. It also collects the camera's tracks in `cameraTracks`.
_INIT_SCRIPT = """
window.stream = {
  ongoing: [], events: [], fields: {}, isConnected: true, isPaused: false, frame: 0, pictureCount: 0,
};
window.WebSocket = class {
  static OPEN = 1;
  readyState = 1;
  constructor(url) { stream.url = url; }
  close() {}
  send(message) {
    const { end, frame } = JSON.parse(message);
    if (!stream.isConnected) return;
    stream.pictureCount++;
    stream.frame = frame ?? stream.frame;
    const span = { start: stream.frame - 30, end: stream.frame };
    const toEvent = (label) => ({ label, ...span, repeats: [span], confidence: 1, reported: span.end, state: "ended" });
    const pose = Array.from({ length: 33 }, (_, index) => [100 + 5 * index, 50 + (index % 7) * 20]);
    const reply = end
      ? { events: stream.ongoing.splice(0).map(toEvent), ongoing: [] }
      : { frame, pose, layout: "mediapipe33", version: 1, events: stream.events.splice(0).map(toEvent),
          ongoing: stream.ongoing.map(toEvent), ...stream.fields };
    stream.fields = {};
    const deliverReply = () =>
      stream.isPaused ? setTimeout(deliverReply, 20) : this.onmessage?.({ data: JSON.stringify(reply) });
    setTimeout(deliverReply);
  }
};
window.cameraTracks = [];
const getUserMedia = MediaDevices.prototype.getUserMedia;
MediaDevices.prototype.getUserMedia = async function (constraints) {
  const media = await getUserMedia.call(this, constraints);
  cameraTracks.push(...media.getTracks());
  return media;
};
"""


class StubApi:
    """`versions` is the registry. With `should_respond` false, a change is committed but gets no response."""

    def __init__(self, context, classes):
        self.versions = []
        self.should_respond = True
        self.commit_version("init", classes, classes)
        context.add_init_script(_INIT_SCRIPT)
        context.route("**/api/status*", lambda route: route.fulfill(json=self._build_status()))
        context.route("**/api/versions*", lambda route: route.fulfill(json=self.versions))
        context.route("**/api/{add-clips,add-class,rollback}*", self._handle_change)

    def commit_version(self, action, classes, taught=(), restored=None):
        number = self.versions[-1]["version"] + 1 if self.versions else 1
        self.versions.append({
            "version": number, "action": action, "classes": list(classes), "taught": list(taught), "removed": [],
            "restored": restored, "created": "2027-01-01T12:00:00Z",
        })  # fmt: skip
        return self.versions[-1]

    def _build_status(self):
        latest = self.versions[-1]
        return {
            "version": latest["version"], "version_count": len(self.versions), "classes": latest["classes"],
            "layout": "mediapipe33", "dimensions": 2, "problem": None, "progress": None,
        }  # fmt: skip

    def _handle_change(self, route):
        url = urlparse(route.request.url)
        action = url.path.rpartition("/")[2]
        restored = int(parse_qs(url.query)["to"][0]) if action == "rollback" else None
        classes = self.versions[-1]["classes"]
        version = self.commit_version(action, classes, classes[:1], restored)
        score = {"clips": 4, "accuracy": 0.75, "found": None}
        scores = {"overall": score, "old_before": score, "old_after": score, "taught": [], "leave_one_out": score}
        details = {"classes": classes[:1], "seconds": 1, "experts": [0], "members": {"0": classes}, "notes": []}
        if self.should_respond:
            route.fulfill(json=version | details | {"scores": scores})
