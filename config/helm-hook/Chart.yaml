apiVersion: v2
name: helm-hook
description: A sample of a hook that removes an object, and fails the release if it cannot
version: 0.1.0
