package main

import (
	"bytes"
	"errors"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeImage writes an OCI layout that holds one index, with an image for each platform.
func (r release) writeImage(platforms []platform) error {
	var index v1.ImageIndex = empty.Index
	for _, p := range platforms {
		image, err := r.image(p)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.OS, Architecture: p.Arch}},
		})
	}
	folder, err := os.MkdirTemp("", "excise-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	tag := v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": r.version}}
	if _, err := layout.Write(folder, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: tag})); err != nil {
		return err
	}
	files, err := readTree(folder)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := writeTar(&archive, files...); err != nil {
		return err
	}
	return r.write("excise_"+r.version+"_image.tar", archive.Bytes())
}

// image needs no base: the programs are static and carry their time zones, and a Pod is given its cluster's certificate.
func (r release) image(p platform) (v1.Image, error) {
	operator, operatorErr := r.program(p, "excise")
	plugin, pluginErr := r.program(p, "kubectl-excise")
	if err := errors.Join(operatorErr, pluginErr); err != nil {
		return nil, err
	}
	compressed, err := tarGz(operator, plugin)
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed)), nil },
		tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: p.OS, Architecture: p.Arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User: "65532:65532", Entrypoint: []string{"/excise"},
			Labels: map[string]string{"org.opencontainers.image.title": "excise", "org.opencontainers.image.version": r.version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}
