package vision

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/bits"
	"slices"
	"strings"
	"testing"
)

func releasedSettings(t testing.TB, maxTokens int) *Settings {
	s, err := ParseSettings([]byte(`{"media_proc_cfg": {"in_patch_limit": 65536, "patch_size": 14, "merge_kernel_size": 2,
		"patch_limit_on_one_side": 512, "image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5], "transparent_bg_config":
		{"chessboard_square_size": 8, "chessboard_white_value": 255, "chessboard_gray_value": 180}}}`), maxTokens)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func decode(t *testing.T, s *Settings, file []byte) *Pixels {
	t.Helper()
	picture, err := s.Measure(file)
	if err != nil {
		t.Fatal(err)
	}
	pixels, err := picture.Decode()
	if err != nil {
		t.Fatal(err)
	}
	return pixels
}

func encodePNG(img image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, img)
	return file.Bytes()
}

func pngChunk(kind string, data []byte) []byte {
	body := append([]byte(kind), data...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), body...), crc32.ChecksumIEEE(body))
}

const pngHeaderEnd = 33

// pngOfSize is only the header of a PNG.
func pngOfSize(w, h uint32) []byte {
	header := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, w), h), 8, 2, 0, 0, 0)
	return append([]byte("\x89PNG\r\n\x1a\n"), pngChunk("IHDR", header)...)
}

// plainWebP is a lossless WebP of one colour, whose five codes each have a single symbol.
func plainWebP(w, h int, c color.NRGBA) []byte {
	var stream []byte
	n := 0
	put := func(value, width int) {
		for i := range width {
			if n%8 == 0 {
				stream = append(stream, 0)
			}
			stream[n/8] |= byte(value>>i&1) << (n % 8)
			n++
		}
	}
	put(0x2f, 8)
	put(w-1, 14)
	put(h-1, 14)
	put(1, 7) // alpha; version 0; no transform, cache or meta codes
	for _, symbol := range []uint8{c.G, c.R, c.B, c.A, 0} {
		put(0b101, 3)
		put(int(symbol), 8)
	}
	stream = append(stream, make([]byte, 2+len(stream)%2)...)
	body := append(binary.LittleEndian.AppendUint32([]byte("WEBPVP8L"), uint32(len(stream))), stream...)
	return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...)
}

func TestEveryFormatGivesTheSamePixels(t *testing.T) {
	teal := color.NRGBA{20, 140, 160, 255}
	paletted := image.NewPaletted(image.Rect(0, 0, 90, 60), color.Palette{teal})
	var asJPEG, asGIF bytes.Buffer
	_ = jpeg.Encode(&asJPEG, paletted, &jpeg.Options{Quality: 100})
	_ = gif.Encode(&asGIF, paletted, nil)
	for name, file := range map[string][]byte{
		"png": encodePNG(paletted), "jpeg": asJPEG.Bytes(), "gif": asGIF.Bytes(), "webp": plainWebP(90, 60, teal),
	} {
		for _, maxTokens := range []int{100, 2} {
			p := decode(t, releasedSettings(t, maxTokens), file)
			got := p.opaque(5, 5)
			if p.Width != 90 || p.Height != 60 || max(distance(got[0], teal.R), distance(got[1], teal.G), distance(got[2], teal.B)) > 1 {
				t.Errorf("%s in %d tokens: %d x %d, %v", name, maxTokens, p.Width, p.Height, got)
			}
		}
	}
}

func distance(a, b uint8) uint8 { return max(a, b) - min(a, b) }

func exif(o orientation, bigEndian bool) []byte {
	if bigEndian {
		return []byte{'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 1, 0x12, 0, 3, 0, 0, 0, 1, 0, byte(o), 0, 0, 0, 0, 0, 0}
	}
	return []byte{'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 1, 3, 0, 1, 0, 0, 0, byte(o), 0, 0, 0, 0, 0, 0, 0}
}

func TestPhotosAreTurnedUpright(t *testing.T) {
	// How a camera stores the picture "abc/def" under each tag.
	for tag, stored := range []string{1: "abc/def", "cba/fed", "fed/cba", "def/abc", "ad/be/cf", "cf/be/ad", "fc/eb/da", "da/eb/fc"} {
		if tag == 0 {
			continue
		}
		rows := strings.Split(stored, "/")
		img := &image.Gray{Pix: []byte(strings.Join(rows, "")), Stride: len(rows[0]), Rect: image.Rect(0, 0, len(rows[0]), len(rows))}
		tiff := exif(orientation(tag), bits.OnesCount(uint(tag)) == 2)
		p := decode(t, releasedSettings(t, 10), slices.Insert(encodePNG(img), pngHeaderEnd, pngChunk("eXIf", tiff)...))
		var got []byte
		for i := range 6 {
			got = append(got, p.opaque(i%3, i/3)[0])
		}
		if string(got) != "abcdef" || p.Width != 3 {
			t.Errorf("tag %d gives %q, %d wide", tag, got, p.Width)
		}

		var photo bytes.Buffer
		_ = jpeg.Encode(&photo, img, nil)
		segment := append([]byte{0xff, 0xe0, 0, 4, 0, 0, 0xff, 0xe1, 0, byte(2 + len(exifHeader) + len(tiff))}, exifHeader+string(tiff)...)
		webp := append(binary.LittleEndian.AppendUint32(append(plainWebP(1, 1, color.NRGBA{}), "EXIF"...), uint32(len(tiff))), tiff...)
		if a, b := readOrientation(slices.Insert(photo.Bytes(), 2, segment...)), readOrientation(webp); int(a) != tag || int(b) != tag {
			t.Errorf("tag %d is read as %d in a JPEG and %d in a WebP", tag, a, b)
		}
	}
}

func TestSizesAreCheckedAndCappedBeforeDecoding(t *testing.T) {
	for _, c := range []struct {
		w, h               uint32
		limit, least, most int
	}{{1024, 768, 2048, 1036, 1036}, {8000, 6000, 2048, 1900, 2048}, {60000, 1, 10, 1, 10}, {500, 500, 1, 1, 1}} {
		if p, err := releasedSettings(t, c.limit).Measure(pngOfSize(c.w, c.h)); err != nil || p.Tokens < c.least || p.Tokens > c.most {
			t.Errorf("%+v: got %+v, %v", c, p, err)
		}
	}
	for want, file := range map[string][]byte{"20000 x 20000": pngOfSize(20000, 20000), "not a PNG": []byte("%PDF-1.7"), "damaged": pngOfSize(9, 9)[:20]} {
		if _, err := releasedSettings(t, 10).Measure(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add(append([]byte("\xff\xd8\xff\xe1\x00\x22"+exifHeader), exif(6, true)...))
	f.Add(append(pngOfSize(1, 1), pngChunk("eXIf", exif(3, false))...))
	f.Add(append([]byte("RIFF\x00\x00\x00\x00WEBPEXIF\x1a\x00\x00\x00"), exif(8, false)...))
	f.Fuzz(func(t *testing.T, file []byte) {
		if o := readOrientation(file); o < 1 || o > 8 {
			t.Errorf("orientation %d", o)
		}
	})
}
