"""A dialog manager that says why a command failed.

usage: python dialog_manager.py SOCKET COMMAND.wav

The file stands in for the microphone that the recogniser also hears.
"""

import asyncio
import sys
import wave

from cabinsense import AsyncClient, CabinsenseError, Result
from cabinsense.settings import Playback


async def listen(socket: str, recording: str, playback: Playback) -> Result:
    async with AsyncClient(socket, timeout=2) as detector:
        with wave.open(recording) as audio:
            # The head unit knows what it is playing, and says so, so that no passenger is blamed for the radio.
            await detector.start_audio(audio.getframerate(), audio.getnchannels(), playback=playback)
            while chunk := audio.readframes(1024):
                await detector.send(chunk)
        # With the recogniser's times, stop(speech=(start, end)) names only what overlapped the command.
        return await detector.stop()


def main(socket: str, recording: str) -> None:
    prompt = "Your command was not recognized. Please repeat."
    try:
        result = asyncio.run(listen(socket, recording, playback="off"))
        if result.causes:
            prompt = f"Your command was not recognized because {result.explanation}. Please {result.advice}."
    except CabinsenseError as error:
        print(error, file=sys.stderr)  # the dialog goes on without an explanation
    print(prompt)


if __name__ == "__main__":
    main(*sys.argv[1:])
