version: "2"
linters:
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        product:
          files: ["!$test", "!**/testenv/**"]
          deny:
            - pkg: github.com/drover/drover/testenv
              desc: the product never imports its test rig
        schema:
          files: ["**/schema/*.go"]
          deny:
            - pkg: github.com/drover/drover/bus
            - pkg: github.com/drover/drover/worker
        bus:
          files: ["**/bus/**/*.go", "**/bus/*.go"]
          deny:
            - pkg: github.com/drover/drover/worker
        broker-free:
          files: ["!$test", "**/worker/session/*.go", "**/worker/harness/**/*.go", "**/worker/sandbox/*.go", "**/worker/workspace/*.go", "**/worker/proxy/*.go"]
          deny:
            - pkg: github.com/nats-io
              desc: only bus speaks NATS
            - pkg: github.com/drover/drover/bus
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/drover/drover]
