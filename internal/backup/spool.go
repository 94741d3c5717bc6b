package backup

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
)

// spoolInMemory is how much a spool holds before it needs a file.
const spoolInMemory = 16 << 20

// spool holds the bodies of a backup while it is restored, so that memory does not grow with them. Its file is
// encrypted with a key that only this process has, since nobody asked for Secret values to be put there.
type spool struct {
	mu         sync.Mutex
	held, size int64
	file       *os.File
	cipher     cipher.AEAD
}

// span is where a spool has some bytes: in data, or else in its file.
type span struct {
	data       []byte
	at, length int64
}

func (s *spool) put(data []byte) (span, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held+int64(len(data)) <= spoolInMemory {
		s.held += int64(len(data))
		return span{data: append([]byte{}, data...)}, nil
	}
	if err := s.open(); err != nil {
		return span{}, spoolFailed(err)
	}
	sealed := s.cipher.Seal(nil, nil, data, nil)
	where := span{at: s.size, length: int64(len(sealed))}
	s.size += where.length
	_, err := s.file.WriteAt(sealed, where.at)
	return where, spoolFailed(err)
}

func (s *spool) open() error {
	if s.file != nil {
		return nil
	}
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	if s.cipher, err = cipher.NewGCMWithRandomNonce(block); err != nil {
		return err
	}
	if s.file, err = os.CreateTemp("", "excise-restore-"); err != nil {
		return err
	}
	_ = os.Remove(s.file.Name()) // So that a crash leaves nothing. Windows refuses until the file is closed.
	return nil
}

func (s *spool) get(where span) ([]byte, error) {
	if where.data != nil {
		return where.data, nil
	}
	sealed := make([]byte, where.length)
	if _, err := s.file.ReadAt(sealed, where.at); err != nil {
		return nil, spoolFailed(err)
	}
	data, err := s.cipher.Open(sealed[:0], nil, sealed, nil)
	return data, spoolFailed(err)
}

func (s *spool) close() error {
	if s.file == nil {
		return nil
	}
	closing, removing := s.file.Close(), os.Remove(s.file.Name())
	if errors.Is(removing, fs.ErrNotExist) {
		return closing
	}
	return errors.Join(closing, removing)
}

func spoolFailed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("a large backup needs room for a temporary file, which TMPDIR places: %w", err)
}
