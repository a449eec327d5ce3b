# The case library, in partitions, on the oldest and the newest supported MindSpore.
name: Cases

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: cases-${{ github.ref }}
  cancel-in-progress: true

env:
  OLDEST: 2.7.0
  NEWEST: 2.10.0

defaults:
  run:
    shell: bash # with pipefail

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - run: shardcase check cases --allow-import
      - id: matrix
        run: |
          matrix=$(shardcase matrix --partitions 4 --mindspore "$OLDEST,$NEWEST")
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  run:
    name: MindSpore ${{ matrix.mindspore }}, partition ${{ matrix.partition }}
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      MINDSPORE: ${{ matrix.mindspore }}
      PARTITION: ${{ matrix.partition }}
      INDEX: ${{ matrix.index }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - name: Install MindSpore in an environment of its own
        run: |
          python -m venv "$RUNNER_TEMP/mindspore"
          "$RUNNER_TEMP/mindspore/bin/pip" install "mindspore==$MINDSPORE" "numpy<2"
      - name: Run the partition
        run: |
          mkdir -p "parts/$MINDSPORE"
          shardcase run cases -k "not mindformers" --allow-import --partition "$PARTITION" \
            --python "$RUNNER_TEMP/mindspore/bin/python" --json "parts/$MINDSPORE/$INDEX.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: part-${{ matrix.mindspore }}-${{ matrix.index }}
          path: parts
          overwrite: true

  report:
    needs: [plan, run]
    # Also after a failed partition: that is when the report is wanted.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/install
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          path: parts
          merge-multiple: true
      - name: Join the partitions
        run: |
          mkdir reports
          status=0
          for version in "$OLDEST" "$NEWEST"; do
            shardcase merge "parts/$version" --json "reports/$version.json" \
              --junit "reports/$version.xml" --html "reports/$version.html" || status=1
          done
          exit "$status"
      - name: Show what changed between the versions
        if: ${{ !cancelled() }}
        run: |
          shardcase diff --exit-zero "reports/$OLDEST.json" "reports/$NEWEST.json" |
            tee reports/diff.txt
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports
          overwrite: true
