// Package crd gives Go programs the generated CustomResourceDefinitions.
package crd

import "embed"

// Bases has a file for each kind, under bases/.
//
//go:embed bases/*.yaml
var Bases embed.FS
