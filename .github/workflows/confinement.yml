# Runs the confinement and undo tests on the systems that .ci/run cannot cover.
name: Confinement

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.sandbox }} on ${{ matrix.system }}
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: macos-15, sandbox: seatbelt }
          - { system: macos-26, sandbox: seatbelt }
          - { system: ubuntu-24.04, sandbox: landlock }
          - { system: ubuntu-24.04, sandbox: bubblewrap }
    env:
      CORRAL_TESTS_STRICT: "1" # a test fails where it would skip for want of a sandbox
      SANDBOX: ${{ matrix.sandbox }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - run: uv sync --locked

      - name: Install bubblewrap, by the commands that Corral prints
        if: matrix.sandbox == 'bubblewrap'
        run: |
          sudo apt-get update
          sudo apt-get install -y bubblewrap apparmor-profiles
          sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
          sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict

      - name: Install the programs that the undo tests use
        if: matrix.sandbox == 'bubblewrap'
        run: sudo apt-get install -y git-crypt git-lfs

      - name: Corral chooses this sandbox
        run: |
          uv run main.py --doctor | tee "$RUNNER_TEMP/doctor.txt"
          grep -q "^Confinement: *$SANDBOX\. " "$RUNNER_TEMP/doctor.txt"

      - name: Confinement, with no test skipped
        run: |
          tests=(tests/sandbox/test_confinement.py)
          if [ "$SANDBOX" = seatbelt ]; then tests+=(tests/sandbox/test_seatbelt.py); fi
          if [ "$SANDBOX" = landlock ]; then tests+=(tests/sandbox/test_broker.py); fi
          CORRAL_TESTS_SANDBOX=$SANDBOX uv run pytest -m "" -rs --junitxml="$RUNNER_TEMP/report.xml" "${tests[@]}"
          grep -q '<testsuite [^>]*skipped="0"' "$RUNNER_TEMP/report.xml"

      - name: Undo, with no test skipped
        # With bubblewrap installed, these tests run under Landlock too.
        if: ${{ !cancelled() && matrix.sandbox != 'landlock' }}
        run: |
          if [ "$SANDBOX" = seatbelt ]; then
            # Left out: the tests that are marked for Linux, or name one of its sandboxes.
            chosen=(-m "not skipif" -k "not bubblewrap and not landlock")
          else
            # Left out: a test that needs a newer git than Ubuntu's, and one that runs on request.
            chosen=(-m "" -k "not test_reftable and not test_many_days")
          fi
          uv run pytest "${chosen[@]}" -rs --junitxml="$RUNNER_TEMP/undo.xml" tests/undo
          grep -q '<testsuite [^>]*skipped="0"' "$RUNNER_TEMP/undo.xml"
