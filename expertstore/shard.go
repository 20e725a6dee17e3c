package expertstore

import (
	"nightmail/expertstore/internal/disk"
	"nightmail/expertstore/internal/drives"
)

// shard is one of the checkpoint's safetensors files, wherever its bytes lie.
type shard struct {
	name  string
	size  int64
	index int // among the store's shards
	storage
	// experts is set if the shard is being fetched.
	experts []expertRange
}

type storage interface {
	// Unit is the multiple that a read's offset and length must be.
	Unit() int64
	// Split appends the pieces that fill memory with the bytes from offset, as far as the shard goes.
	Split(pieces []drives.Piece, memory []byte, offset int64) []drives.Piece
	Close()
}

// plainFile is a shard as released, whole on each drive that has it.
type plainFile struct {
	size    int64
	holders drives.Set
	copies  map[int]*disk.File
}

func newPlainFile(size int64) *plainFile {
	return &plainFile{size: size, copies: map[int]*disk.File{}}
}

func (f *plainFile) add(drive int, path string) {
	f.holders |= drives.Only(drive)
	f.copies[drive] = &disk.File{Locate: disk.At(path)}
}

func (*plainFile) Unit() int64 { return disk.Align }

func (f *plainFile) Split(pieces []drives.Piece, memory []byte, offset int64) []drives.Piece {
	return drives.Cut(pieces, disk.Align, drives.Piece{
		Reader: f, Choices: f.holders, Memory: memory, Origin: offset,
		Offset: offset, Length: min(int64(len(memory)), disk.RoundUp(f.size, disk.Align)-offset),
	})
}

// ReadPiece implements drives.Reader.
func (f *plainFile) ReadPiece(drive int, p *drives.Piece, scratch *drives.Scratch) error {
	scratch.Vector.Set(p.Memory[p.Offset-p.Origin:][:p.Length])
	return f.copies[drive].Read(&scratch.Vector, p.Offset, min(p.Length, f.size-p.Offset))
}

func (f *plainFile) Close() {
	for _, file := range f.copies {
		file.Close()
	}
}
