# One search, shared by four GitHub runners. Copy this to .github/workflows/ and set SCENARIO.
name: Sharded search
on: workflow_dispatch
permissions:
  contents: read
env:
  SCENARIO: scenarios/bugs/late-admission-erases-eviction.ron

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v7
    # In another repository, use `cargo install --locked --git URL --root .` and upload bin/reconsim.
    - run: cargo build --release --locked
    - uses: actions/upload-artifact@v7
      with: {name: reconsim, path: target/release/reconsim}

  explore:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
    - uses: actions/checkout@v7
    - uses: actions/download-artifact@v8
      with: {name: reconsim}
    - name: Search this share
      env:
        SHARD: ${{ strategy.job-index }}/${{ strategy.job-total }}
      # Statuses 1 and 3 are verdicts, which `merge` gives again.
      run: |
        chmod +x reconsim
        ./reconsim explore "$SCENARIO" --runs 100000 --faults 1 --shard "$SHARD" --format json >shard.json ||
          [ $? -ne 2 ]
    - uses: actions/upload-artifact@v7
      with: {name: "shard-${{ matrix.shard }}", path: shard.json}

  merge:
    needs: explore
    runs-on: ubuntu-latest
    steps:
    - uses: actions/download-artifact@v8
      with: {name: reconsim}
    - uses: actions/download-artifact@v8
      with: {pattern: "shard-*", path: shards}
    - run: chmod +x reconsim && ./reconsim merge shards --out witnesses
    - if: always()
      uses: actions/upload-artifact@v7
      with: {name: witnesses, path: witnesses, if-no-files-found: ignore}
