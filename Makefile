PYTHON ?= python$(shell cat .python-version)
PIP = -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# For the tests with a microphone, systemd, C, MIDI and a browser. Where they are missing, those tests are skipped.
PACKAGES = libportaudio2 libasound2-plugins pulseaudio pulseaudio-utils libasound2-dev gcc systemd \
	fluidsynth fluid-soundfont-gm chromium chromium-driver

.PHONY: demo test lint schema system-packages

demo: .venv/base
	.venv/bin/cabinsense demo

test: .venv/everything system-packages
	.venv/bin/python -m pytest

lint: .venv/everything
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

schema: .venv/base
	.venv/bin/python -c 'import json; from cabinsense.protocol.messages import json_schema; \
	print(json.dumps(json_schema(), indent=1))' > docs/protocol.schema.json

.venv/base: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable .
	touch $@

.venv/everything: .venv/base
	.venv/bin/python $(PIP) --editable ".[dev]"
	touch $@

system-packages:
	@if ! dpkg --status $(PACKAGES) >/dev/null 2>&1; then \
	  if [ "$$(id -u)" = 0 ]; then as_root=; else as_root="sudo --non-interactive"; fi; \
	  { $$as_root apt-get update -qq && \
	    $$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(PACKAGES); \
	  } >/dev/null || echo "Some tests will be skipped. They need Debian's $(PACKAGES)"; \
	fi
