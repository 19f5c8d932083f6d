// Flash attention: a panel of queries meets the keys a chunk at a time, so that its scores never
// leave the cache. The softmax is kept up to date as the largest score grows.
//
// It computes the transposes, with a query in each lane. Keys and values are then multiplied where
// they lie, and the softmax combines no lanes.
#include "phi/infermeta/attention.h"

#include "phi/core/text.h"
#include "phi/infermeta/arguments.h"
#include "phi/infermeta/broadcast.h"
#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/microkernel.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/vec/math.h"
#include "phi/kernels/cpu/vec/memory_hints.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

/// One head's part of an operand.
template <class T>
struct Matrix {
  T* At(std::int64_t row, std::int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }

  /// For scratch that holds the transpose of so many rows and columns.
  BlockLayout Transposing(std::int64_t rows, std::int64_t columns, std::int64_t pitch) const {
    return {DType::kFloat32, rows, row_stride, {1, 1, 1, columns}, {0, 0, 0, column_stride},
            {0, 0, 0, pitch}};
  }

  /// A head's rows are far apart, and too short for the hardware to see them coming.
  PHI_INLINE void PrefetchRow(std::int64_t row, std::int64_t columns) const {
    if (column_stride != 1) return;
    const auto start = std::bit_cast<std::uintptr_t>(data) + row * row_stride * sizeof(T);
    for (std::uintptr_t byte = 0; byte < columns * sizeof(T); byte += kLineBytes)
      Prefetch(std::bit_cast<const void*>(start + byte));
  }

  T* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

class FlashAttention final : public Kernel {
 public:
  FlashAttention(const Problem& problem, const AttentionGeometry& sizes, int threads)
      : sizes_(sizes),
        fill_(static_cast<float>(problem.attributes.at("fill").number().real())),
        zeroes_nan_(IsSet(problem.attributes, "zero_nan_weights")),
        width_(PanelWidth<float>(sizes.queries)),
        chunk_(RoundUp(EvenPart(sizes.keys, kMaxChunk), kMicrokernelRows)) {
    const Dims scores = sizes.Stack(sizes.queries, sizes.keys);
    for (int i = 0; i <= kOut; ++i) {
      const TensorMeta& meta = i == kOut ? problem.outputs[0] : problem.inputs[i];
      strides_[i] = BroadcastStrides(meta, scores.size() - meta.rank(), scores);
    }
    for (std::int64_t key = 0; key < chunk_; ++key)
      key_sites_.push_back({key * strides_[kKey][scores.size() - 2], key * width_});
    for (std::int64_t column = 0; column < sizes.value_depth; ++column)
      value_sites_.push_back({column * strides_[kValue][scores.size() - 1], column * width_});

    WorkspaceLayout layout;
    layout.Reserve(sizes.depth * width_ * kFloatBytes);
    scores_offset_ = layout.Reserve(chunk_ * width_ * kFloatBytes);
    sums_offset_ = layout.Reserve(sizes.value_depth * width_ * kFloatBytes);
    flags_offset_ = layout.Reserve(problem.inputs[kScoreMask].is_tensor() ? chunk_ * width_ : 0);
    const double count = Times(NumElements(sizes.heads), sizes.queries, sizes.keys);
    scratch_ = {TasksFor(Times(count, sizes.depth + sizes.value_depth), count, threads), layout};
  }

  void Run(const KernelArgs& args) const override {
    static constexpr auto kAttends = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
      return std::array{&FlashAttention::Attend<kIndex + 1>...};
    }
    (std::make_integer_sequence<int, kMicrokernelVectors>{});
    const std::int64_t panels = CeilDiv(sizes_.queries, width_);
    scratch_.ForEach(args.context, args.workspace, NumElements(sizes_.heads) * panels,
                     [&](std::int64_t item, std::byte* scratch) {
                       const Panel panel = PanelAt(args, item / panels, item % panels * width_);
                       (this->*kAttends[CeilDiv(panel.queries, kLanes) - 1])(panel, scratch);
                     });
  }

  std::size_t workspace_bytes() const override { return scratch_.bytes(); }
  std::string variant() const override { return kIsaName; }

 private:
  static constexpr int kOut = kScoreMask + 1;
  static constexpr std::int64_t kMaxChunk = 16 * kMicrokernelRows;

  /// Some queries of one head. The matrices that have a row for each start at the first.
  struct Panel {
    std::int64_t queries;
    Matrix<const float> query;
    Matrix<const float> key;
    Matrix<const float> value;
    Matrix<const float> bias;
    Matrix<const std::uint8_t> mask;
    Matrix<float> out;
  };

  template <class T, class Void>
  Matrix<T> MatrixOf(int operand, Void* data, std::int64_t head, std::int64_t first_row) const {
    if (data == nullptr) return {};
    const Dims& strides = strides_[operand];
    const int rank = sizes_.heads.size();
    std::int64_t offset = first_row * strides[rank];
    for (int dim = rank - 1; dim >= 0; head /= sizes_.heads[dim--])
      offset += head % sizes_.heads[dim] * strides[dim];
    return {static_cast<T*>(data) + offset, strides[rank], strides[rank + 1]};
  }

  Panel PanelAt(const KernelArgs& args, std::int64_t head, std::int64_t first) const {
    return {std::min(width_, sizes_.queries - first),
            MatrixOf<const float>(kQuery, args.inputs[kQuery], head, first),
            MatrixOf<const float>(kKey, args.inputs[kKey], head, 0),
            MatrixOf<const float>(kValue, args.inputs[kValue], head, 0),
            MatrixOf<const float>(kScoreBias, args.inputs[kScoreBias], head, first),
            MatrixOf<const std::uint8_t>(kScoreMask, args.inputs[kScoreMask], head, first),
            MatrixOf<float>(kOut, args.outputs[0], head, first)};
  }

  GemmArgs<float> ProductOf(const Panel& panel, const float* a, std::int64_t a_step, const float* b,
                            float* c, std::span<const Site> rows, const Segment& terms) const {
    return {a, a_step, b, width_, 0, c, panel.queries, rows, {&terms, 1}};
  }

  void Score(const Panel& panel, std::int64_t first, std::int64_t keys, std::byte* scratch) const {
    float* const scores = BufferAt<float>(scratch, scores_offset_);
    const Segment terms{0, 0, sizes_.depth};
    GemmArgs<float> product =
        ProductOf(panel, panel.key.At(first), panel.key.column_stride, BufferAt<float>(scratch, 0),
                  scores, std::span(key_sites_).first(keys), terms);
    if (panel.bias.data != nullptr && panel.bias.row_stride == 0 && panel.bias.column_stride == 1) {
      product.row_bias = panel.bias.At(0, first);
    } else if (panel.bias.data != nullptr) {
      PackBlock(panel.bias.Transposing(panel.queries, keys, width_), panel.bias.At(0, first),
                scores, ChannelTail::kZeroFilled);
      product.adds_to_c = true;
    }
    Multiply(product);
    if (panel.mask.data == nullptr) return;
    auto* const flags = BufferAt<std::uint8_t>(scratch, flags_offset_);
    CopyTile(1, TileAt(panel.mask.At(0, first), panel.mask.column_stride, panel.mask.row_stride),
             TileAt(flags, width_), keys, panel.queries);
    const Vec fill = Broadcast(fill_);
    for (std::int64_t row = 0; row < keys * width_; row += width_) {
      for (std::int64_t i = row; i < row + panel.queries; i += kLanes)
        Store(scores + i, Load(flags + i) != 0 ? Load(scores + i) : fill);
    }
  }

  // A weight that is too small for a normal float is 0, since it would slow the product.
  PHI_INLINE static Vec WeightOf(Vec score, Vec most) {
    return Math<Vec>::Exp2((score - most) * std::numbers::log2e_v<float>);
  }

  template <int kVectors>
  [[gnu::flatten]] void Attend(const Panel& panel, std::byte* scratch) const {
    using Row = std::array<Vec, kVectors>;
    const std::int64_t width = width_;
    const auto for_row = [](const auto& visit) { Unroll<kVectors>(visit); };
    const auto scale_rows = [&](float* rows, std::int64_t count, const Row& factors) {
      for (float* row = rows; row != rows + count * width; row += width)
        for_row([&](int i) { Store(row + i * kLanes, Load(row + i * kLanes) * factors[i]); });
    };
    float* const queries = BufferAt<float>(scratch, 0);
    float* const scores = BufferAt<float>(scratch, scores_offset_);
    float* const sums = BufferAt<float>(scratch, sums_offset_);

    Row factors;
    factors.fill(Broadcast(static_cast<float>(sizes_.scale)));
    PackBlock(panel.query.Transposing(panel.queries, sizes_.depth, width), panel.query.data,
              queries, ChannelTail::kZeroFilled);
    scale_rows(queries, sizes_.depth, factors);

    // It is finite, so that a chunk whose scores are all -inf gets no weight.
    Row most;
    most.fill(Broadcast(std::numeric_limits<float>::lowest()));
    Row totals = {};
    for (std::int64_t first = 0; first < sizes_.keys; first += chunk_) {
      const std::int64_t keys = std::min(chunk_, sizes_.keys - first);
      Score(panel, first, keys, scratch);
      const Row before = most;
      for (const float* row = scores; row != scores + keys * width; row += width) {
        for_row([&](int i) {
          const Vec score = Load(row + i * kLanes);
          most[i] = score > most[i] ? score : most[i];
        });
      }
      Row weights = {};
      for (std::int64_t key = 0; key < keys; ++key) {
        panel.value.PrefetchRow(first + key, sizes_.value_depth);
        panel.key.PrefetchRow(first + chunk_ + key, sizes_.depth);
        for_row([&](int i) {
          float* const score = scores + key * width + i * kLanes;
          const Vec weight = WeightOf(Load(score), most[i]);
          Store(score, weight);
          weights[i] += weight;
        });
      }
      for_row([&](int i) {
        factors[i] = WeightOf(before[i], most[i]);
        totals[i] = MultiplyAdd(totals[i], factors[i], weights[i]);
      });
      if (first > 0) scale_rows(sums, sizes_.value_depth, factors);
      const Segment terms{0, 0, keys};
      GemmArgs<float> product = ProductOf(panel, panel.value.At(first), panel.value.row_stride,
                                          scores, sums, value_sites_, terms);
      product.adds_to_c = first > 0;
      Multiply(product);
    }

    for_row([&](int i) { factors[i] = 1 / totals[i]; });
    scale_rows(sums, sizes_.value_depth, factors);
    // The weights are NaN just where their total is 0 or NaN.
    for (float* row = sums; zeroes_nan_ && row != sums + sizes_.value_depth * width; row += width)
      for_row([&](int i) { Store(row + i * kLanes, totals[i] > 0 ? Load(row + i * kLanes) : 0); });
    UnpackBlock(panel.out.Transposing(panel.queries, sizes_.value_depth, width), sums,
                panel.out.data);
  }

  AttentionGeometry sizes_;
  float fill_;
  bool zeroes_nan_;
  /// The queries, and the keys, that are taken at a time.
  std::int64_t width_;
  std::int64_t chunk_;
  /// Of each input and then the output, at the rank of the scores.
  std::array<Dims, kOut + 1> strides_;
  std::vector<Site> key_sites_;
  std::vector<Site> value_sites_;
  TaskScratch scratch_;
  std::int64_t scores_offset_;
  std::int64_t sums_offset_;
  std::int64_t flags_offset_;
};

}  // namespace

Offer OfferFlashAttention(const Problem& problem, Context& context) {
  // A panel's queries and sums would no longer stay in the cache.
  constexpr std::int64_t kMaxDepth = 1024;
  const AttentionGeometry sizes(problem.inputs, problem.attributes);
  if (sizes.keys == 0 || sizes.depth == 0) return Offer::Decline("an operand is empty");
  if (std::max(sizes.depth, sizes.value_depth) > kMaxDepth)
    return Offer::Decline(StrCat("a row has over ", kMaxDepth, " elements"));
  if (sizes.queries <= kLanes / 4) return Offer::Decline("so few queries would not fill a vector");
  return Offer::Accept(std::make_shared<FlashAttention>(problem, sizes, context.options().threads));
}

}  // namespace phi::inline v1::cpu
