"""IP cameras on loopback: Motion JPEG over HTTP, and over RTSP as RFC 2435 packs it."""

import base64
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

PASSWORD = "hunter2@x"
AUTHORIZATION_HEADER = b"Basic " + base64.b64encode(f"admin:{PASSWORD}".encode())
STALL_SENTINEL = object()  # in a session's images: stop sending, but keep the connection open
_JPEG_QUALITY = 90
_AUTH_CHALLENGE = 'WWW-Authenticate: Basic realm="camera"\r\nContent-Length: 0\r\n'
_SESSION_DESCRIPTION = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"


@contextmanager
def serve_mock_camera(scheme, *sessions, tls_context=None):
    """Yield the URL. Each authorized client receives the next of `sessions`, and is then disconnected.

    A session is a list of RGB images, or a file's bytes. If it is empty or none is left, the response is 503.
    """
    with socketserver.ThreadingTCPServer(
        ("127.0.0.1", 0), _RtspHandler if scheme.startswith("rtsp") else _HttpHandler
    ) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        server.sessions = list(sessions)
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"{scheme}://admin:{PASSWORD.replace('@', '%40')}@127.0.0.1:{server.server_address[1]}/live"
        finally:
            server.closing.set()
            server.shutdown()


class _CameraHandler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while request := self.rfile.readline():
                lines = iter(lambda: self.rfile.readline().strip(), b"")
                headers = dict(line.partition(b": ")[::2] for line in lines)
                if not self.handle_request(
                    request.split()[0], headers, headers.get(b"Authorization") == AUTHORIZATION_HEADER
                ):
                    break

    def pop_session(self):
        return self.server.sessions.pop(0) if self.server.sessions else []

    def iter_jpegs(self, images):
        import cv2

        for image in images:
            if image is STALL_SENTINEL:
                self.server.closing.wait()
            else:
                yield (
                    image.shape,
                    cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes(),
                )


class _HttpHandler(_CameraHandler):
    def handle_request(self, method, headers, is_authorized):
        session = self.pop_session() if is_authorized else []
        if not session:
            self.wfile.write(f"HTTP/1.0 {503 if is_authorized else 401} No\r\n{_AUTH_CHALLENGE}\r\n".encode())
        elif isinstance(session, bytes):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(session), session))
        else:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            for _, jpeg in self.iter_jpegs(session):
                part_template = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
                self.wfile.write(part_template % (len(jpeg), jpeg))
                time.sleep(1 / 30)


class _RtspHandler(_CameraHandler):
    def handle_request(self, method, headers, is_authorized):
        def send_response(status, extra_headers="", body=""):
            self.wfile.write(
                f"RTSP/1.0 {status}\r\nCSeq: {headers[b'CSeq'].decode()}\r\n{extra_headers}\r\n{body}".encode()
            )

        if not is_authorized:
            send_response("401 Unauthorized", _AUTH_CHALLENGE)
        elif method == b"DESCRIBE":
            self.session = self.pop_session()
            if not self.session:
                return send_response("503 Service Unavailable")
            send_response("200 OK", f"Content-Length: {len(_SESSION_DESCRIPTION)}\r\n", _SESSION_DESCRIPTION)
        else:
            send_response("200 OK", "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n")
        return self.send_frames() if method == b"PLAY" else True

    def send_frames(self):
        """Send as fast as the client reads, with timestamps at 30 frames per second."""
        sequence = 0
        for number, ((height, width, _), jpeg) in enumerate(self.iter_jpegs(self.session)):
            scan = jpeg[jpeg.index(b"\xff\xda") + 14 : -2]
            for offset in range(0, len(scan), 1400):
                is_last_packet = offset + 1400 >= len(scan)
                sequence += 1
                header_fields = (
                    0x80,
                    26 | is_last_packet << 7,
                    sequence,
                    3000 * number,
                    1,
                    offset,
                    1,
                    _JPEG_QUALITY,
                    width // 8,
                    height // 8,
                )
                packet = struct.pack(">BBHIIIBBBB", *header_fields) + scan[offset : offset + 1400]
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
