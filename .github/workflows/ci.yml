# This repository's own checks, which include that the files in reports/ are current.
name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update -qq && sudo apt-get install -qq etcd-server
      - run: .ci/run
