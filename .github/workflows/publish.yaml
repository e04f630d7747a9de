# Publishes the image and the chart to this repository's own registry, from a tag such as v0.3.0.
name: publish

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read
  packages: write

jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v5

      - name: Check that the tag is the version of the package and of the chart
        env:
          REGISTRY: ${{ vars.REGISTRY }}
        run: |
          : "${REGISTRY:?Set the repository variable REGISTRY to the host name of the GitHub container registry.}"
          version=${GITHUB_REF_NAME#v}
          grep --line-regexp --fixed-strings "version = \"$version\"" pyproject.toml
          test "$(yq .version deploy/helm/probewatch/Chart.yaml)" = "$version"
          test "$(yq .appVersion deploy/helm/probewatch/Chart.yaml)" = "$version"
          {
            echo "VERSION=$version"
            echo "OWNER=$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}"
          } >>"$GITHUB_ENV"

      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - uses: docker/login-action@v4
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}

      - name: Build and push the image
        uses: docker/build-push-action@v7
        with:
          context: .
          file: deploy/Dockerfile
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.OWNER }}/probewatch:${{ env.VERSION }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          push: true

      # Helm uses Docker's login.
      - name: Push the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(OWNER) + "/probewatch"' deploy/helm/probewatch/values.yaml
          helm package deploy/helm/probewatch
          helm push "probewatch-$VERSION.tgz" "oci://$OWNER/charts"
