"""The page in Chromium, whose camera is a video of the generated figure or of a real person."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from increhar import Recognizer, write_npz
from increhar.errors import Command, Parameter
from increhar.serve.references import build_problem
from increhar.skeleton.figure import generate
from increhar.sources.video_capture import open_capture
from tests.serve import mannequin
from tests.serve.servers import TIMEOUT_SECONDS, TOKEN, wait_until
from tests.serve.stub_api import StubApi
from tests.support import generate_recording, require_pose_models

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.integration, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]
expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


def launch_chromium(playwright, images, directory):
    """Launch Chromium with a camera that plays `images` in a loop."""
    video_path = directory / "camera.mjpeg"
    video_path.write_bytes(b"".join(map(mannequin.encode_jpeg, images)))
    camera_flags = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={video_path}"]
    return playwright.chromium.launch(executable_path=CHROMIUM, args=[*camera_flags, "--deny-permission-prompts"])


@pytest.fixture(scope="module")
def browser(playwright, tmp_path_factory):
    images = mannequin.render_frames(generate_recording("squat", gap_frames=20)[0], (320, 240))
    return launch_chromium(playwright, images, tmp_path_factory.mktemp("camera"))


@pytest.fixture
def page(browser):
    """A phone-sized page. It must raise no error, not overflow horizontally, and request no other origin."""
    with browser.new_context(viewport={"width": 360, "height": 640}) as context:
        page = context.new_page()
        errors = []
        requests = []
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert errors == [] and all(url.startswith(page.url) for url in requests)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.fixture
def stub_api(page, empty_server):
    """Open the page with a stubbed model of two classes."""
    stub_api = StubApi(page.context, ["wave", "bow"])
    page.context.grant_permissions(["camera"])
    page.goto(empty_server.url)
    expect(page.locator("#model")).to_contain_text("Version 1")
    return stub_api


def press_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.press("Enter")


def add_files(page, name, clips, directory):
    for clip in clips:
        write_npz(clip, directory / f"{clip.source}.npz")
    page.get_by_label("Movement").fill(name)
    page.locator("#files").set_input_files([directory / f"{clip.source}.npz" for clip in clips])
    expect(page.locator("#record-message")).to_contain_text("Added")


def drop_files(page, paths):
    page.evaluate(
        """files => {
          const dataTransfer = new DataTransfer();
          for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
          document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
        }""",
        [[path.name, list(path.read_bytes())] for path in paths],
    )


def wait_for_record_message(page):
    expect(page.locator("#record-message")).not_to_be_empty()
    return page.locator("#record-message").inner_text()


def start_stubbed_stream(page):
    press_button(page, "Start the camera")
    wait_until(lambda: page.evaluate("stream.pictureCount > 5"))


def open_page_with_camera(page, server):
    require_pose_models()
    page.context.grant_permissions(["camera"])
    page.goto(server.url)
    press_button(page, "Start the camera")


def test_the_first_version_is_recorded_and_taught_with_the_keyboard(page, empty_server):
    name = "<img src=x> squat"
    open_page_with_camera(page, empty_server)
    page.get_by_label("Hands").press("Space")
    expect(page.locator("#hint")).to_contain_text("Hold a hand up")
    page.get_by_label("Body").press("Space")
    expect(page.locator("#hint")).to_have_text("")
    for label, value in (("Seconds each", "2"), ("Pause", "3"), ("Movement", name)):
        page.get_by_label(label, exact=True).fill(value)
    press_button(page, "Record")
    expect(page.locator("#cue")).to_contain_text(f"{name}: take")
    assert "Added 3 takes" in wait_for_record_message(page)
    page.reload()
    press_button(page, f"Replay take 3 of {name}")
    press_button(page, f"Discard take 1 of {name}")
    expect(page.locator("#pending-takes")).to_have_text(f"Ready: 2 takes of {name}.")
    press_button(page, "Teach")
    expect(page.locator("#teach-message")).to_contain_text(re.compile("Version 1 learned .*It trained expert", re.S))
    expect(page.locator("#versions")).to_contain_text(name)
    info = Recognizer(empty_server.registry).show()
    assert (info.clips[name], info.layout) == (2, "mediapipe33, 2D") and info.gap_frames
    assert page.locator("img, .discard").count() == 0


def test_a_failed_change_keeps_the_takes_and_a_later_one_is_rolled_back(page, fast_training_server, tmp_path):
    page.goto(fast_training_server.url)
    add_files(page, "yawn", generate("yawn", 1), tmp_path)
    page.route("**/api/add-class*", lambda route: route.fulfill(status=429, json={"detail": "Busy."}), times=1)
    press_button(page, "Teach")
    expect(page.locator("#teach-message")).to_contain_text(re.compile("Busy.*Your takes are kept", re.S))
    add_files(page, "Yawn", generate("yawn", 1, seed=1), tmp_path)
    press_button(page, "Teach")
    expect(page.locator("#model")).to_have_text("Version 2: bow, clap, yawn")
    expect(page.locator("#teach-message")).not_to_be_empty()
    press_button(page, "Roll back to version 1")
    expect(page.locator("#versions-message")).to_contain_text("Version 3 restored version 1")
    Recognizer(fast_training_server.registry).set_threshold(0.4)
    expect(page.locator("#versions li")).to_have_count(4)


def test_an_event_is_shown_and_its_correction_taught(page, server_with_model):
    Recognizer(server_with_model.registry).set_threshold(0)  # it was not taught with MediaPipe's poses
    open_page_with_camera(page, server_with_model)
    expect(page.locator("#cue")).to_contain_text("× 1")  # noqa: RUF001
    press_button(page, "That was wrong")
    label = page.get_by_label("It was").input_value()
    page.evaluate("document.getElementById('camera').click()")  # stop the camera to free the CPU
    press_button(page, "Teach the correction")
    expect(page.locator("#live-message")).to_contain_text(re.compile(f"learned more of {label}.*correctly", re.S))
    expect(page.locator("#events")).to_contain_text(f"Corrected to {label}")
    assert Recognizer(server_with_model.registry).show().clips[label] > 15


def test_token_camera_and_connection_errors_name_the_next_step(page, authenticated_server):
    page.goto(authenticated_server.url)
    expect(page.locator("#sign-in")).to_be_visible()
    expect(page.locator("#model")).to_be_empty()
    for token, expected_message in (("wrong", "Type it again"), (TOKEN, "")):
        page.get_by_label("token").fill(token)
        press_button(page, "Connect")
        expect(page.locator("#problem")).to_have_text(re.compile(expected_message) if expected_message else "")
    expect(page.locator("#sign-in")).to_be_hidden()
    press_button(page, "Start the camera")
    expect(page.locator("#camera-message")).to_contain_text("Allow it")
    page.context.set_offline(True)
    expect(page.locator("#problem")).to_contain_text("increhar serve")
    page.context.set_offline(False)
    expect(page.locator("#problem")).to_be_empty()


def test_errors_name_the_controls_of_the_page(page, empty_server):
    expected_by_message = {
        f"Pass {Parameter('name')}.": "Pass “Movement”.",
        f"Set {Parameter('layout')} or {Parameter('layout', 'hands42')}.": "Set “What moves?” or “Hands”.",
        f"Use {Command('add_clips')} or {Command('rollback', to=3)}.": "Use “Teach” or “Roll back to version 3”.",
        f"Too short. If it is a pose, pass {Parameter('stills', True)}.": "Too short.",
        f"Run {Command('rebuild')}.": "Run `increhar rebuild`.",
    }
    problems = [build_problem(message).model_dump() for message in expected_by_message]
    page.route("**/api/read*", lambda route: route.fulfill(status=400, json=problems.pop(0)))
    page.goto(empty_server.url)
    expect(page.locator("#model")).to_have_text("No model yet")
    page.get_by_label("Movement").fill("wave")
    for expected in expected_by_message.values():
        page.locator("#files").set_input_files({"name": "a.npy", "mimeType": "application/x-npy", "buffer": b"0"})
        expect(page.locator("#record-message")).to_have_text(expected)


def test_a_real_person_is_recorded(playwright, empty_server, pushup_video_path, tmp_path):
    with open_capture(pushup_video_path) as video:
        images = [Image.fromarray(image).reduce(2) for _, image in video.images]
    with launch_chromium(playwright, images, tmp_path) as browser:
        page = browser.new_page(viewport={"width": 360, "height": 640})
        open_page_with_camera(page, empty_server)
        expect(page.locator("#hint")).not_to_have_text(re.compile("camera is off|Looking for you|Nobody"))
        for label, value in (("Takes", "1"), ("Pause", "0.5"), ("Movement", "push-up")):
            page.get_by_label(label, exact=True).fill(value)
        press_button(page, "Record")
        assert "Added 1 take of push-up" in wait_for_record_message(page)
        (poses,) = page.evaluate("import('/page/state.js').then(({ state }) => state.takes[0].clip.points)")
    left_shoulder_and_hip = np.array(poses)[:, [11, 23]]
    shoulders, hips = left_shoulder_and_hip[left_shoulder_and_hip.all(axis=(1, 2))].swapaxes(0, 1)
    width, height = np.median(abs(shoulders - hips), axis=0)
    assert width > height  # the torso is horizontal


def test_repeated_presses_open_one_camera_and_start_one_recording(page, stub_api):
    page.locator("#camera").dblclick()
    expect(page.locator("#camera")).to_have_text("Stop the camera")
    press_button(page, "Stop the camera")
    page.get_by_label("Movement").fill("wave")
    page.evaluate("for (const id of ['record-button', 'record-button', 'camera']) document.getElementById(id).click()")
    expect(page.locator("#cue")).to_contain_text("wave: take 1 of 3")
    press_button(page, "Stop the camera")
    expect(page.locator("#record-button")).to_have_text("Record")
    assert page.evaluate("cameraTracks.map((track) => track.readyState)") == ["ended", "ended"]


def test_the_countdown_waits_for_a_pose_and_a_stalled_take_is_repeated(page, stub_api):
    page.evaluate("stream.isPaused = true")
    for label, value in (("Takes", "1"), ("Seconds each", "2"), ("Pause", "0.5"), ("Movement", "wave")):
        page.get_by_label(label, exact=True).fill(value)
    press_button(page, "Record")
    expect(page.locator("#cue")).to_have_text("Get ready…")
    page.evaluate(  # withhold the replies from the start of the first countdown until the take has ended
        """() => {
          const cue = document.getElementById("cue");
          const updatePause = () => (stream.isPaused = /^.+wave: take 1 of 1$/.test(cue.textContent));
          new MutationObserver(updatePause).observe(cue, { childList: true });
          new MutationObserver(() => (window.wasRepeated ||= cue.textContent.includes("again")))
            .observe(cue, { childList: true });
          stream.isPaused = false;
        }"""
    )
    assert "Added 1 take of wave" in wait_for_record_message(page)
    assert page.evaluate("wasRepeated")


def test_dropped_takes_are_named_deduplicated_restored_and_shared_by_tabs(page, stub_api, empty_server, tmp_path):
    for clip in generate("wave", 3):
        write_npz(clip, tmp_path / f"{clip.source}.npz")
    shutil.copy(tmp_path / "wave-0-0.npz", tmp_path / "z-copy.npz")
    (tmp_path / "notes.txt").write_text("Recorded on Monday.")
    other_tab = page.context.new_page()
    other_tab.goto(empty_server.url)
    page.bring_to_front()
    page.get_by_label("Movement").fill("Wave")
    drop_files(page, tmp_path.iterdir())
    expect(page.locator("#record-message")).to_contain_text(re.compile("3 takes of wave.*notes.txt.*z-copy", re.S))
    page.get_by_label("Discard take 1 of wave").dblclick(delay=50)
    expect(page.locator(".takes small")).to_have_text(["wave-0-1.npz", "wave-0-2.npz"])
    press_button(page, "Undo")
    expect(page.locator(".takes small")).to_have_text(["wave-0-0.npz", "wave-0-1.npz", "wave-0-2.npz"])
    other_tab.bring_to_front()
    expect(other_tab.locator("#pending-takes")).to_have_text("Ready: 3 takes of wave.")
    press_button(other_tab, "Teach")
    expect(other_tab.locator("#teach-message")).to_contain_text(
        re.compile("Tested on 4 takes.*75%.*each of 4 takes", re.S)
    )
    expect(page.locator("#pending-takes")).to_have_text("No takes are waiting.")
    assert stub_api.versions[-1]["action"] == "add-clips"


def test_a_dropped_directory_is_read_with_its_labels(page, stub_api, tmp_path):
    for name in ("wave", "yawn"):
        (tmp_path / name).mkdir()
        write_npz(generate(name, 1)[0], tmp_path / name / "1.npz")
    (tmp_path / ".DS_Store").touch()
    session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 100, "y": 100, "data": drag_data})
    expect(page.locator("#record-message")).to_have_text(
        re.compile(r"^Added 1 take of wave and 1 take of yawn.*teach\.$")
    )
    expect(page.locator(".takes small")).to_have_text(["1.npz", "1.npz (2)"])


def test_live_cues_and_events_follow_the_stream(page, stub_api):
    start_stubbed_stream(page)
    page.evaluate("stream.events = Array(12).fill('wave')")
    expect(page.locator("#events li")).to_have_count(12)
    page.evaluate("document.getElementById('events').scrollTop = 1000; stream.ongoing = ['bow']")
    expect(page.locator("#cue.guess")).to_contain_text("bow?")
    press_button(page, "Stop the camera")
    expect(page.locator("#events li").first).to_contain_text("bow")
    assert page.evaluate("document.getElementById('events').scrollTop") == 0
    page.evaluate("stream.ongoing = ['bow']")
    press_button(page, "Start the camera")
    expect(page.locator("#cue")).to_contain_text("bow?")
    page.evaluate("stream.isConnected = false")
    expect(page.locator("#cue")).to_be_empty()


def test_versions_and_corrections_follow_a_late_cancel_and_gc(page, stub_api):
    start_stubbed_stream(page)
    page.evaluate("stream.ongoing = ['bow']")
    press_button(page, "Stop the camera")
    press_button(page, "That was wrong")
    press_button(page, "Teach the correction")
    expect(page.locator("#events")).to_contain_text("Corrected to wave")
    stub_api.should_respond = False
    press_button(page, "Roll back to version 1")
    expect(page.locator("#model")).to_contain_text("Version 3")
    press_button(page, "Cancel")
    expect(page.locator("#versions-message")).to_have_text("It was too late to cancel. Version 3 restored version 1.")
    expect(page.locator("#events")).not_to_contain_text("Corrected")
    expect(page.get_by_role("button", name="That was wrong")).to_be_enabled()
    del stub_api.versions[:2]
    expect(page.locator("#versions li")).to_have_count(1)
    classes = [f"movement {index}" for index in range(27)]
    stub_api.commit_version("add-class", classes, classes)
    expect(page.locator("#versions li").first).to_contain_text(re.compile("movement 3, and 23 more.*27 movements"))


def test_a_movement_that_recurs_five_times_is_suggested_and_a_name_teaches_it(page, stub_api):
    start_stubbed_stream(page)
    wait_until(lambda: page.evaluate("stream.pictureCount > 20"))
    report_movements = """groups => {
      stream.fields.unknown = groups.map((group) => ({ start: stream.frame - 15, end: stream.frame, group }));
    }"""
    page.evaluate(report_movements, [1, 2, 1, 1, 2, 1])
    wait_until(lambda: page.evaluate("!stream.fields.unknown"))
    expect(page.locator("#suggestion")).to_be_hidden()
    page.evaluate(report_movements, [1])
    expect(page.locator("#suggestion-title")).to_have_text("You did this 5 times. Is it a new movement?")
    expect(page.locator("#suggested-takes button")).to_have_count(5)
    page.get_by_label("Its name").fill("stretch")
    with page.expect_request("**/api/add-class*") as request:
        press_button(page, "Teach it")
    assert [clip["label"] for clip in request.value.post_data_json["clips"]] == ["stretch"] * 5
    expect(page.locator("#suggestion")).to_be_hidden()


def test_counted_repeats_are_listed_with_their_range_and_deviation(page, stub_api):
    start_stubbed_stream(page)
    page.get_by_label("Count repeats of").select_option("bow")
    assert "count=bow" in page.evaluate("stream.url")
    deviations = [{"angle": "left_knee", "degrees": -20.4}]
    repeat = {"label": "bow", "count": 3, "seconds": 2.04, "range": 0.5, "similarity": 0.8, "deviations": deviations}
    page.evaluate("repeat => { stream.fields.repeats = [repeat]; }", repeat)
    expect(page.locator("#repeats")).to_contain_text("3: 2.0 s, 50% of the range, 80% similar")
    expect(page.locator("#cue")).to_contain_text("left knee bent 20° less")


def test_a_span_marked_in_a_long_recording_finds_matches_that_become_takes(page, empty_server, tmp_path):
    recording, spans = generate_recording("wave", "bow", "wave", "squat", "clap", "wave", gap_frames=60)
    write_npz(recording, tmp_path / "day.npz")
    page.goto(empty_server.url)
    page.locator("#files").set_input_files(tmp_path / "day.npz")
    page.locator("#mark-start").fill(str(spans[0][0]))
    page.locator("#mark-length").fill(str(spans[0][1] - spans[0][0]))
    press_button(page, "Find more like this")
    expect(page.locator("#record-message")).to_contain_text("Found")
    for index in (1, 2):
        page.locator("#matches input").nth(index).check()
    page.get_by_label("Name of the ticked spans").fill("wave")
    press_button(page, "Add as takes")
    expect(page.locator("#pending-takes")).to_have_text("Ready: 3 takes of wave.")
    names = page.locator("#takes small").all_inner_texts()
    centres = sorted(np.mean([int(frame) for frame in name.split()[-1].split("-")]) for name in names)
    assert all(spans[index][0] < centre < spans[index][1] for centre, index in zip(centres, (0, 2, 5), strict=True))
