"""A private PulseAudio whose null sink is the default capture device, for tests and benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PACKAGES = "libportaudio2 libasound2-plugins pulseaudio pulseaudio-utils"


class VirtualMicrophone:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="microphone-")
        self.folder = folder = Path(self._folder.name)
        self.process = None
        self.alsa = folder / "asound.conf"
        self.alsa.write_text(f'pcm.!default {{ type pulse server "unix:{folder}/native" device "cabin.monitor" }}\n')
        (folder / "client.conf").write_text("autospawn = no\n")
        self.env = os.environ | {
            "PULSE_SERVER": f"unix:{folder}/native",
            "PULSE_CLIENTCONFIG": str(folder / "client.conf"),
            "PULSE_RUNTIME_PATH": str(folder),
            "PULSE_STATE_PATH": str(folder),
            "ALSA_CONFIG_PATH": str(self.alsa),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self, rate=16000, channels=1):
        modules = [
            # Rewinds would hold the first block back by up to two seconds.
            f"module-null-sink sink_name=cabin rate={rate} channels={channels} format=s16le norewinds=1",
            f"module-native-protocol-unix socket={self.folder}/native auth-anonymous=1",
        ]
        options = "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm --realtime=no"
        private = {"HOME": self._folder.name, "XDG_RUNTIME_DIR": self._folder.name}
        private |= {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SESSION", "SYSTEM")}
        command = ["pulseaudio", *options.split(), *(f"--load={module}" for module in modules)]
        self.process = subprocess.Popen(command, env=self.env | private, stderr=subprocess.DEVNULL)
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode:
            assert self.process.poll() is None, "PulseAudio did not start"
            time.sleep(0.02)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def play(self, samples, rate=16000):
        """Returns when the last sample has been played."""
        layout = [f"--rate={rate}", f"--channels={samples.shape[1] if samples.ndim == 2 else 1}"]
        command = ["paplay", "--raw", "--format=s16le", *layout, "--device=cabin", "--latency-msec=100"]
        subprocess.run(command, input=samples.tobytes(), env=self.env, check=True)

    def recorders(self):
        listing = subprocess.check_output(["pactl", "list", "short", "source-outputs"], env=self.env, text=True)
        return listing.splitlines()


if __name__ == "__main__":  # python tests/virtual_microphone.py COMMAND...: runs it with a microphone that hears noise
    with VirtualMicrophone() as microphone:
        microphone.start()
        noise = ["paplay", "--raw", "--rate=16000", "--channels=1", "--volume=20000", "--device=cabin", "/dev/urandom"]
        with subprocess.Popen(noise, env=microphone.env) as player:
            status = subprocess.run(sys.argv[1:], env=microphone.env).returncode
            player.kill()
    sys.exit(status)
