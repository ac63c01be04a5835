# Include from .gitlab-ci.yml. It expects a models.toml with outputs in out/, and kiln's release
# binary at KILN_URL. Set KILN_REMOTE_CACHE and the AWS_* variables in the project's settings.
engines:
  image: python:3.12
  parallel: 4
  variables:
    KILN_CACHE_DIR: $CI_PROJECT_DIR/.kiln-cache
    KILN_CACHE_MAX_SIZE: 2G
  cache:
    key: kiln-$CI_NODE_INDEX
    paths: [.kiln-cache]
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      variables:
        KILN_REMOTE_READ_ONLY: "true"
  script:
    - curl -fsSL "$KILN_URL" | tar -xz -C /usr/local
    - kiln setup tensorrt-rtx
    - kiln build models.toml --shard "$((CI_NODE_INDEX - 1))/$CI_NODE_TOTAL" --keep-going --explain
  artifacts:
    paths: [out]
