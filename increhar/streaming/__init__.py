"""Event detection in untrimmed streams: live sources, tracking, events, rendering and recording."""
