"""A dialog manager that says why a command failed.

usage: python dialog_manager.py SOCKET COMMAND.wav

The file stands in for the microphone that the recogniser also hears.
"""

import asyncio
import sys
import wave

from cabinsense import AsyncClient, CabinsenseError


async def reason_for_failure(socket: str, recording: str, radio_is_on: bool) -> str | None:
    async with AsyncClient(socket, timeout=2) as detector:
        with wave.open(recording) as audio:
            # The head unit knows whether music can be playing, so it says so.
            events = {"music": {"prior": 0.5 if radio_is_on else 0.02}}
            await detector.start_audio(audio.getframerate(), audio.getnchannels(), events=events)
            while chunk := audio.readframes(1024):
                await detector.send(chunk)
        # With the recogniser's times, stop(speech=(start, end)) names only what overlapped the command.
        return (await detector.stop()).explanation


def main(socket: str, recording: str) -> None:
    try:
        reason = asyncio.run(reason_for_failure(socket, recording, radio_is_on=False))
    except CabinsenseError as error:
        print(error, file=sys.stderr)
        reason = None  # the dialog goes on without an explanation
    print(f"Your command was not recognized{f' because {reason}' if reason else ''}. Please repeat.")


if __name__ == "__main__":
    main(*sys.argv[1:])
