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
	return f.file.Name(), f.commit(batch)
}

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

// ReadFile reads a backup that unpacks to at most limit bytes.
func ReadFile(file io.Reader, limit int64) (*Backup, error) {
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
	digest, rest := sha256.New(), &io.LimitedReader{R: in, N: length}
	b, batches := newBackup(limit), io.TeeReader(rest, digest)
	unpacking := b.read(batches)
	if errors.Is(unpacking, ErrTooLarge) {
		return nil, unpacking
	}
	switch _, err := io.Copy(io.Discard, batches); {
	case err != nil:
		return nil, err
	case rest.N > 0:
		return nil, damaged("its last %d bytes are cut off", rest.N)
	case !bytes.Equal(digest.Sum(nil), want):
		return nil, damaged("it does not match its checksum")
	case unpacking != nil:
		return nil, unpacking
	}
	return b, nil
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
