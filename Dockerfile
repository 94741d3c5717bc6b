ARG BUILDER_IMAGE=docker.io/library/golang:1.26
ARG BASE_IMAGE=gcr.io/distroless/static-debian13:nonroot

# Go cross-compiles, so the builder runs natively whatever the target platform is.
FROM --platform=$BUILDPLATFORM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOOS=${TARGETOS} GOARCH=${TARGETARCH} \
    go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/ ./cmd/...

FROM ${BASE_IMAGE}
# The plugin is there for a CronJob.
COPY --from=build /out/excise /out/kubectl-excise /
USER 65532:65532
ENTRYPOINT ["/excise"]
