# Runs the Metal back end on a Mac's GPU. A hosted runner's GPU is virtual; to use a real one, set the
# repository variable MAC_RUNNER to the label of a self-hosted runner.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  metal:
    runs-on: ${{ vars.MAC_RUNNER || 'macos-latest' }}
    timeout-minutes: 30
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Conformance suite and goldens
        run: go test -v -tags gpu ./metal
      - name: Goldens layer by layer, and the invariant
        run: go test -tags gpu -run GPU ./engine/internal/decode
      - name: The demo
        run: go run ./cmd/nightmail demo
