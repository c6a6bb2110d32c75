name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    # Debian 12 has Python 3.11, but its own Node is too old for the clients that are tested.
    container: node:20-bookworm
    timeout-minutes: 60
    steps:
      # With git itself, so that no third party's action runs here.
      - name: Check out
        env:
          TOKEN: ${{ github.token }}
        run: |
          git config --global --add safe.directory "$PWD"
          git init --quiet
          auth=$(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)
          git -c "http.extraheader=Authorization: Basic $auth" \
            fetch --quiet "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git checkout --quiet -b ci FETCH_HEAD
      - run: apt-get update -qq && apt-get install -qq --no-install-recommends python3-venv
      - run: bash .ci/run
