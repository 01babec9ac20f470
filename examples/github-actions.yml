# Runs a CMake project's HIP tests on GitHub's ordinary runners. Copy it to .github/workflows/, and set the repository
# variables ANYHIP_URL, to anyhip's git URL, and ANYHIP_REVISION, to a commit.
name: HIP tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    # It has hipcc and LLVM 22 as packages.
    container: debian:forky
    env:
      ANYHIP_CACHE_DIR: /var/cache/anyhip
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git cmake make hipcc libamdhip64-dev
      - uses: actions/checkout@v4

      - name: Restore anyhip
        id: anyhip
        uses: actions/cache@v4
        with:
          path: /opt/anyhip
          key: anyhip-${{ vars.ANYHIP_REVISION }}
      - name: Build anyhip
        if: steps.anyhip.outputs.cache-hit != 'true'
        env:
          URL: ${{ vars.ANYHIP_URL }}
          REVISION: ${{ vars.ANYHIP_REVISION }}
        run: |
          apt-get install --yes --no-install-recommends rustup g++
          rustup default stable
          git clone "$URL" /tmp/anyhip
          cd /tmp/anyhip
          git checkout "$REVISION"
          cargo xtask install --prefix /opt/anyhip

      - name: Restore compiled kernels
        uses: actions/cache@v4
        with:
          path: /var/cache/anyhip
          key: kernels-${{ github.sha }}
          restore-keys: kernels-

      - run: cmake -B build -DCMAKE_HIP_ARCHITECTURES=gfx1100 -DCMAKE_PREFIX_PATH=/opt/anyhip
      - run: cmake --build build --parallel
      - run: /opt/anyhip/bin/anyhip run --stats -- ctest --test-dir build --output-on-failure
