package vision

import (
	"bytes"
	"encoding/binary"
)

// orientation is the EXIF tag, 1 to 8, that says how stored pixels must be turned to stand upright.
type orientation uint16

const upright orientation = 1

func (o orientation) transposes() bool { return o >= 5 }

// stored maps a point of the upright image to the stored one, which is w by h.
func (o orientation) stored(x, y, w, h int) (int, int) {
	if o.transposes() {
		x, y = y, x
	}
	if o == 2 || o == 3 || o == 7 || o == 8 {
		x = w - 1 - x
	}
	if o == 3 || o == 4 || o == 6 || o == 7 {
		y = h - 1 - y
	}
	return x, y
}

const exifHeader = "Exif\x00\x00"

// readOrientation finds the tag in a JPEG, PNG or WebP file. Anything missing or damaged counts as upright.
func readOrientation(file []byte) orientation {
	var exif []byte
	switch {
	case bytes.HasPrefix(file, []byte("\xff\xd8")):
		exif = jpegExif(file[2:])
	case bytes.HasPrefix(file, []byte("\x89PNG\r\n\x1a\n")):
		exif = pngExif(file[8:])
	case bytes.HasPrefix(file, []byte("RIFF")):
		exif = webpExif(skip(file, 12))
	}
	return tiffOrientation(bytes.TrimPrefix(exif, []byte(exifHeader)))
}

func skip(data []byte, n int) []byte { return data[min(n, len(data)):] }

func jpegExif(data []byte) []byte {
	const app1, startOfScan = 0xe1, 0xda
	for len(data) >= 4 && data[0] == 0xff && data[1] != startOfScan {
		if data[1] == 0xff { // a fill byte
			data = data[1:]
			continue
		}
		if data[1] == app1 && bytes.HasPrefix(data[4:], []byte(exifHeader)) {
			return data[4:]
		}
		data = skip(data, 2+int(binary.BigEndian.Uint16(data[2:])))
	}
	return nil
}

func pngExif(data []byte) []byte {
	for ; len(data) >= 8; data = skip(data, 12+int(binary.BigEndian.Uint32(data))) {
		if string(data[4:8]) == "eXIf" {
			return data[8:]
		}
	}
	return nil
}

func webpExif(data []byte) []byte {
	for ; len(data) >= 8; data = skip(data, 8+(int(binary.LittleEndian.Uint32(data[4:]))+1)&^1) {
		if string(data[:4]) == "EXIF" {
			return data[8:]
		}
	}
	return nil
}

func tiffOrientation(tiff []byte) orientation {
	const orientationTag, entryBytes = 0x0112, 12
	if len(tiff) < 8 {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(tiff, int(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return upright
	}
	entries := directory[2:]
	for n := order.Uint16(directory); n > 0 && len(entries) >= entryBytes; n, entries = n-1, entries[entryBytes:] {
		if value := order.Uint16(entries[8:]); order.Uint16(entries) == orientationTag && value >= 1 && value <= 8 {
			return orientation(value)
		}
	}
	return upright
}
