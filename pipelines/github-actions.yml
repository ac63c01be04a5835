# Copy to .github/workflows/. It expects a models.toml, and kiln's release binary at the URL in the
# repository variable KILN_URL. For --target tensorrt, give `build` a runner with a GPU.
name: engines

on:
  push:
    branches: [main]
  pull_request:

env:
  KILN_CACHE_DIR: ${{ github.workspace }}/.kiln-cache
  KILN_CACHE_MAX_SIZE: 2G
  KILN_REMOTE_CACHE: ${{ vars.KILN_REMOTE_CACHE }}
  KILN_REMOTE_READ_ONLY: ${{ github.event_name == 'pull_request' }}
  KILN_URL: ${{ vars.KILN_URL }}
  AWS_REGION: ${{ vars.AWS_REGION || 'us-east-1' }}

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      models: ${{ steps.list.outputs.models }}
    steps:
      - uses: actions/checkout@v4
      - run: curl -fsSL "$KILN_URL" | sudo tar -xz -C /usr/local
      - id: list
        run: echo "models=$(kiln build models.toml --list --json | jq -c .models)" >> "$GITHUB_OUTPUT"

  build:
    needs: list
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        model: ${{ fromJSON(needs.list.outputs.models) }}
    # Whoever can write to the cache is trusted. Give each environment its own two secrets, let only those of
    # cache-writer write, and restrict that environment to main.
    environment: ${{ github.event_name == 'pull_request' && 'cache-reader' || 'cache-writer' }}
    env:
      MODEL: ${{ matrix.model.name }}
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - run: curl -fsSL "$KILN_URL" | sudo tar -xz -C /usr/local
      - run: kiln setup tensorrt-rtx
      - uses: actions/cache@v4
        with:
          path: .kiln-cache
          key: kiln-${{ matrix.model.name }}-${{ github.sha }}
          restore-keys: kiln-${{ matrix.model.name }}-
      - run: kiln build models.toml --explain --json -- "$MODEL" > report.json
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.KILN_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.KILN_SECRET_ACCESS_KEY }}
      - name: Summary
        if: ${{ !cancelled() }}
        run: |
          jq -r '"| Stage | Seconds |", "|---|---|",
            (.models[].report.stages[] | "| \(.name) | \(if .cached then "cached" else .seconds | round end) |"),
            "", (.models[].report | .warnings[], .error // empty | "    " + (.message | gsub("\n"; "\n    ")))
          ' report.json >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.model.name }}
          path: |
            ${{ matrix.model.output }}
            ${{ matrix.model.output }}.json
