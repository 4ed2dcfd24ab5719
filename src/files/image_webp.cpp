#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "base/error.h"
#include "files/image.h"
#include "files/image_codecs.h"

namespace layerscope {
namespace {

int webp_orientation(const WebPData& data) {
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) == 0) return 1;
  const int orientation = exif_orientation({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  WebPDemuxReleaseChunkIterator(&exif);
  return orientation;
}

}  // namespace

DecodedImage decode_webp(std::string_view bytes, const std::string& origin) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK) {
    if (features.has_animation != 0) fail("{}: is an animation. Save the frames that you want as images", origin);
    check_image_size(features.height, features.width, origin);
    const int channels = features.has_alpha != 0 ? 4 : 3;
    Tensor pixels(DType::u8, {features.height, features.width, channels});
    const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode(data.bytes, data.size, pixels.mutable_values<uint8_t>().data(), pixels.size(),
               features.width * channels) != nullptr) {
      return {pixels, webp_orientation(data)};
    }
  }
  fail("{}: is not a readable WebP file: it is truncated or damaged", origin);
}

}  // namespace layerscope
