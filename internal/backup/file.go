package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"excise.dev/excise/api/v1alpha1"
)

// header is a file's first line: the version, and the length and SHA-256 of the batches that follow. It is as long
// whatever it says, and is written again once a batch is on the disk, so a crash leaves the file whole up to there.
const header = "excise-backup %04d %020d %x\n"

// File is a Store in a file that only its owner can read.
type File struct {
	mu     sync.Mutex
	file   *os.File
	length int64
	digest hash.Cloner
}

// CreateFile starts a backup. It never writes over a file, which may be the only copy of something.
func CreateFile(name string) (*File, error) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and a backup is never written over a file; name another", name)
	} else if err != nil {
		return nil, err
	}
	f := &File{file: file, digest: sha256.New().(hash.Cloner)} //nolint:forcetypeassert // The standard library's hashes all are.
	if err := errors.Join(f.commit(nil), syncFolder(filepath.Dir(name))); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Check implements Store.
func (*File) Check(context.Context) error { return nil }

// Holder implements Store.
func (*File) Holder() string { return "" }

// TTL implements Store.
func (*File) TTL() time.Duration { return v1alpha1.MaxDuration }

// Append implements Store.
func (f *File) Append(_ context.Context, batch []byte) (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkInPlace(); err != nil {
		return "", err
	}
	if len(batch) == 0 {
		return f.file.Name(), nil
	}
	return f.file.Name(), f.commit(batch)
}

// checkInPlace notices a file that was deleted or cut short, to which the system would go on writing without a word.
func (f *File) checkInPlace() error {
	open, err := f.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(f.file.Name())
	if err != nil || !os.SameFile(open, named) || open.Size() <= f.length {
		return fmt.Errorf("%s was deleted, moved or cut short during the run", f.file.Name())
	}
	return nil
}

// Losses implements Store. A file that has lost something takes no more.
func (*File) Losses() []string { return nil }

func (f *File) commit(batch []byte) error {
	digest, err := f.digest.Clone()
	if err != nil {
		return err
	}
	digest.Write(batch)
	length := f.length + int64(len(batch))
	line := fmt.Appendf(nil, header, Version, length, digest.Sum(nil))
	if err := f.writeAt(batch, int64(len(line))+f.length); err != nil {
		return err
	}
	f.length, f.digest = length, digest
	return f.writeAt(line, 0)
}

func (f *File) writeAt(data []byte, offset int64) error {
	if _, err := f.file.WriteAt(data, offset); err != nil {
		return err
	}
	return f.file.Sync()
}

// Empty reports whether nothing has been stored.
func (f *File) Empty() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.length == 0
}

// Close ends the backup, and removes the file if nothing was stored.
func (f *File) Close() error {
	if f.Empty() {
		return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
	}
	return f.file.Close()
}

// ReadFile reads a backup that unpacks to at most maxSize bytes.
func ReadFile(file io.Reader, maxSize int64) (*Backup, error) {
	var (
		version int32
		length  int64
		want    []byte
		in      = bufio.NewReader(file)
	)
	line, _ := in.ReadSlice('\n')
	n, _ := fmt.Sscanf(string(line), "excise-backup %d %d %x\n", &version, &length, &want)
	if n == 0 {
		return nil, errors.New("it is not a backup that kubectl excise --backup wrote")
	}
	if err := checkVersion(version); err != nil {
		return nil, err
	}
	if !bytes.Equal(line, fmt.Appendf(nil, header, version, length, want)) {
		return nil, damaged("its first line is not whole")
	}
	b, digest := newBackup(maxSize), sha256.New()
	switch read, err := io.Copy(io.MultiWriter(b, digest), io.LimitReader(in, length)); {
	case err != nil:
		return b.orClose(err)
	case read < length:
		return b.orClose(damaged("its last %d bytes are cut off", length-read))
	case !bytes.Equal(digest.Sum(nil), want):
		return b.orClose(damaged("it does not match its checksum"))
	}
	return b.orClose(b.index())
}

// syncFolder makes a new file's name outlast a loss of power. Windows cannot sync a folder, and need not.
func syncFolder(name string) error {
	folder, err := os.Open(name)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}
