# Runs both KVM drivers, and the benchmarks, on a hosted runner that has KVM.
name: KVM

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drivers:
    name: ${{ matrix.driver }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        driver: [firecracker, qemu]
    # Guests are built from Debian's packages. Jails need namespaces, cgroups and /dev/kvm.
    container:
      image: debian:12
      options: --privileged --cgroupns=host --init
    defaults:
      run:
        shell: bash
    env:
      AIRLOCK_DRIVER: ${{ matrix.driver }}
      AIRLOCK_ACCELERATOR: kvm
      FIRECRACKER_VERSION: v1.16.1
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build
        run: |
          scripts/install-packages scripts/packages/*.txt
          scripts/build
          cmake -S . -B build/sanitize -G Ninja -DAIRLOCK_SANITIZE=ON
          ninja -C build/sanitize driver_conformance_test
          python3 -m venv build/tools/venv
          build/tools/venv/bin/pip install -r tests/requirements/core.txt

      - name: Install Firecracker's release
        if: matrix.driver == 'firecracker'
        working-directory: /tmp
        run: |
          name=firecracker-$FIRECRACKER_VERSION-x86_64
          url=https://github.com/firecracker-microvm/firecracker/releases/download/$FIRECRACKER_VERSION
          curl -fsSL --remote-name-all "$url/$name.tgz" "$url/$name.tgz.sha256.txt"
          sha256sum --check "$name.tgz.sha256.txt"
          tar -xzf "$name.tgz"
          install "release-$FIRECRACKER_VERSION-x86_64/$name" /usr/local/bin/firecracker

      - name: Make the default template
        run: build/airlock prepare default && build/airlock doctor

      - name: Conformance and end-to-end tests
        run: scripts/isolated tests/lab/suite "$AIRLOCK_DRIVER"

      - name: Benchmarks
        run: |
          mkdir build/figures
          for name in create exec stream density egress files ports; do
            scripts/isolated build/airlock bench "$name" --json | tee "build/figures/$name.json"
          done

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: figures-${{ matrix.driver }}
          path: build/figures
          if-no-files-found: ignore
