// A cache-blocked GEMM for floats, over packed panels and the convolutions' microkernel.
//
// It serves matmul and its gradients in any layout. A block's part of b stays in the core's cache.
#include "phi/core/text.h"
#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/gemm/pairs.h"
#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/matmul/candidates.h"
#include "phi/kernels/cpu/window/pack_block.h"

namespace phi::inline v1::cpu {
namespace {

template <class T, Terms kKind = Terms::kReals>
class FloatGemm final : public Kernel {
 public:
  FloatGemm(const Contraction& problem, int tasks, bool may_stream = true)
      : problem_(problem),
        tasks_(tasks),
        panel_width_(PanelWidth<Real>(problem.columns.size)),
        streams_b_(may_stream && kIsReal && problem.rows.size() <= kMicrokernelRows &&
                   problem.columns.step.b == 1 && problem.columns.size % kWidth == 0 &&
                   problem.terms[0].step.b != 0),
        chunk_(ChunkFor(problem.terms[0].size, streams_b_ && problem.columns.size > kMaxColumns)),
        block_(BlockFor(problem.batch.size(), {problem.rows.size(), problem.columns.size},
                        {kMicrokernelRows, panel_width_},
                        {kMaxRows, std::min(CoreCacheBytes() / 3 / (Elements(chunk_) * kRealBytes),
                                            kMaxColumns * (streams_b_ ? 8 : 1))},
                        tasks)) {
    WorkspaceLayout layout;
    const std::int64_t pitch = RoundUp(chunk_, kWidth);
    layout.Reserve(kPairs ? 0 : std::max(block_.rows, panel_width_) * pitch * sizeof(T));
    rows_offset_ = layout.Reserve(Elements(block_.rows * pitch) * kRealBytes);
    panels_offset_ = layout.Reserve(Elements(chunk_) * block_.columns * kRealBytes);
    sums_offset_ =
        layout.Reserve(SumsInC() || RoundsToC() ? 0 : block_.rows * block_.columns * kRealBytes);
    scratch_ = {tasks, layout};
  }

  Estimate estimate() const {
    const std::int64_t rows = problem_.rows.size();
    const std::int64_t blocks = problem_.batch.size() * CeilDiv(rows, block_.rows) *
                                CeilDiv(problem_.columns.size, block_.columns);
    const double chunks = Times(problem_.batch.size(), problem_.terms.size(1),
                                CeilDiv(problem_.terms[0].size, chunk_));
    const double products =
        chunks * CyclesAs<kKind, Real>(rows, problem_.columns.size, Times(Elements(chunk_)), 1);
    const double each_vector = (problem_.columns.step.b == 1 ? 2 : 7) + (kPairs ? 1 : 0);
    const double packing =
        streams_b_ ? 0
                   : chunks * Times(CeilDiv(rows, block_.rows), chunk_,
                                    CeilDiv(problem_.columns.size, kWidth), each_vector);
    return EstimateOf(products + Times(blocks, 150), blocks, tasks_, packing);
  }

  void Run(const KernelArgs& args) const override {
    const ContractionData data = problem_.DataOf(args);
    const std::int64_t row_blocks = CeilDiv(problem_.rows.size(), block_.rows);
    const std::int64_t column_blocks = CeilDiv(problem_.columns.size, block_.columns);
    scratch_.ForEach(args.context, args.workspace,
                     problem_.batch.size() * column_blocks * row_blocks,
                     [&](std::int64_t item, std::byte* scratch) {
                       // A task's rows are then those that it has in the ops before and after.
                       const std::int64_t block = item / column_blocks;
                       ComputeBlock(data, block / row_blocks, block % row_blocks * block_.rows,
                                    item % column_blocks * block_.columns, scratch);
                     });
  }

  bool SumsInC() const { return kIsReal && IsEpilogueAsC(); }
  std::size_t workspace_bytes() const override { return scratch_.bytes(); }
  std::string variant() const override { return kIsaName; }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    if (!Packs(input)) return nullptr;
    if (streams_b_) return ForPanels().Packed(packer, input, data);
    const auto kernel = std::make_shared<FloatGemm>(*this);
    const std::int64_t columns =
        problem_.batch.size() * RoundUp(problem_.columns.size, panel_width_);
    kernel->packed_ = packer.Pack(
        CheckedMultiply(columns, Elements(problem_.terms.size()) * kRealBytes),
        [&](void* packed) { PackPanels(packer.context(), data, static_cast<Real*>(packed)); });
    return kernel;
  }

  std::string PackedLayout(int input) const override {
    return Packs(input) ? StrCat(problem_.DescribeB(), " chunk ", ForPanels().chunk_) : "";
  }

  Unpacker UnpackerOf(int input) const override {
    if (!kIsReal || !packed_ || input != problem_.b_input) return nullptr;
    return [*this](void* b) {
      for (std::int64_t panel = 0; panel < panels(); ++panel) {
        ForEachChunk(panel, [&](std::int64_t offset, BlockSize size, std::int64_t place) {
          CopyTile(sizeof(T), TileAt(static_cast<const T*>(packed_.get()) + place, panel_width_),
                   TileAt(static_cast<T*>(b) + offset, problem_.terms[0].step.b,
                          problem_.columns.step.b),
                   size.rows, size.columns);
        });
      }
    };
  }

 private:
  using Real = ComputeType<T>;
  static constexpr bool kIsReal = std::same_as<T, Real>;
  static constexpr std::int64_t kRealBytes = sizeof(Real);
  static constexpr std::int64_t kWidth = kLanesOf<Real>;
  static constexpr bool kPairs = kKind == Terms::kBFloat16Pairs;
  static constexpr std::int64_t kMaxChunk = 1536 / kRealBytes;
  static constexpr std::int64_t kMaxRows = 64 * kMicrokernelRows;
  static constexpr std::int64_t kMaxColumns = 256;
  /// The rows of b that the processor's prefetcher can follow at once.
  static constexpr std::int64_t kMaxStreams = 16;

  /// Of a row of a, or of a column of b, for so many terms.
  static std::int64_t Elements(std::int64_t terms) { return kPairs ? CeilDiv(terms, 2) : terms; }

  static std::int64_t ChunkFor(std::int64_t terms, bool has_long_streams) {
    if (kPairs) {
      // Tiles take long sums best.
      const std::int64_t most = (MayUseAmx() ? 8 : 2) * kMaxChunk;
      return RoundUp(EvenPart(terms, most), terms > most ? 2 * kWidth : 2);
    }
    return EvenPart(terms, has_long_streams ? kMaxStreams : kMaxChunk);
  }

  bool Packs(int input) const {
    return input == problem_.b_input && problem_.terms.count() <= 1 && !problem_.RepeatsB();
  }
  /// A few rows share the copy that many would have, and it streams from memory no slower than b.
  FloatGemm ForPanels() const { return {problem_, tasks_, /*may_stream=*/false}; }

  // Each row becomes whole vectors, filled up with zeros.
  static void CopyWidened(const T* from, std::int64_t row_stride, std::int64_t column_stride,
                          BlockSize size, Real* to, std::int64_t pitch, std::byte* scratch) {
    if (column_stride != 1) {
      const bool is_final = kIsReal && size.columns % kWidth == 0;
      T* spare = BufferAt<T>(scratch, 0);
      CopyTile(sizeof(T), TileAt(from, row_stride, column_stride),
               is_final ? TileAt(to, pitch) : TileAt(spare, size.columns), size.rows, size.columns);
      if (is_final) return;
      from = spare;
      row_stride = size.columns;
    }
    for (std::int64_t row = 0; row < size.rows; ++row) {
      for (std::int64_t i = 0; i < size.columns; i += kWidth)
        Store(to + row * pitch + i, LoadFirst(from + row * row_stride + i, size.columns - i));
    }
  }

  void PackPanel(const T* b, std::int64_t terms, std::int64_t columns_left, Real* to,
                 std::byte* scratch) const {
    const std::int64_t term_stride = problem_.terms[0].step.b;
    const std::int64_t column_stride = problem_.columns.step.b;
    const BlockSize size{terms, std::min(columns_left, panel_width_)};
    if constexpr (kPairs) {
      return PackBlock({.dtype = problem_.dtype,
                        .channels = size.columns,
                        .channel_stride = column_stride,
                        .sizes = {terms, 1, 1, 1},
                        .strides = {term_stride, 0, 0, 0},
                        .scratch_strides = {panel_width_, 0, 0, 0},
                        .pairing = Pairing::kOuter},
                       b, to, ChannelTail::kZeroFilled);
    }
    CopyWidened(b, term_stride, column_stride, size, to, panel_width_, scratch);
  }

  // The packed b is [batch][chunk][panel], so that what a block multiplies at a time lies together.
  std::int64_t PackedOffset(std::int64_t batch, std::int64_t term, std::int64_t column) const {
    const std::int64_t depth = problem_.terms.size();
    return (batch * Elements(depth) + Elements(term)) *
               RoundUp(problem_.columns.size, panel_width_) +
           column * Elements(std::min(chunk_, depth - term));
  }

  // Weights come from far away, so the next part is fetched while this one is multiplied.
  void ProvidePackedB(std::int64_t batch, std::int64_t term, std::int64_t column,
                      GemmArgs<Real>& product) const {
    const auto* const packed = static_cast<const Real*>(packed_.get());
    const std::int64_t depth = problem_.terms.size();
    product.b = packed + PackedOffset(batch, term, column);
    product.panel_stride = Elements(std::min(chunk_, depth - term)) * panel_width_;
    if (chunk_ >= depth && block_.columns >= problem_.columns.size) return;
    const bool is_last = term + chunk_ >= depth;
    if (is_last)
      column = column + block_.columns < problem_.columns.size ? column + block_.columns : 0;
    product.upcoming = packed + PackedOffset(batch, is_last ? 0 : term + chunk_, column);
    product.upcoming_bytes =
        Elements(chunk_) * std::min(block_.columns, problem_.columns.size - column) * kRealBytes;
  }

  std::int64_t panels() const {
    return problem_.batch.size() * CeilDiv(problem_.columns.size, panel_width_);
  }

  // Calls visit(offset in b, size, offset in the packed b) down one of the panels().
  template <class Visit>
  void ForEachChunk(std::int64_t panel, const Visit& visit) const {
    const std::int64_t depth = problem_.terms.size();
    const std::int64_t across = CeilDiv(problem_.columns.size, panel_width_);
    const std::int64_t first = panel % across * panel_width_;
    const Offsets top =
        problem_.batch.Locate({}, panel / across).After(problem_.columns.step, first);
    for (std::int64_t term = 0; term < depth; term += chunk_) {
      visit(top.After(problem_.terms[0].step, term).b,
            BlockSize{std::min(chunk_, depth - term),
                      std::min(panel_width_, problem_.columns.size - first)},
            PackedOffset(panel / across, term, first));
    }
  }

  void PackPanels(Context& context, const void* b, Real* packed) const {
    const std::shared_ptr<void> workspace = AllocateLines(context, scratch_.bytes());
    scratch_.ForEach(
        context, workspace.get(), panels(), [&](std::int64_t panel, std::byte* scratch) {
          ForEachChunk(panel, [&](std::int64_t offset, BlockSize size, std::int64_t place) {
            PackPanel(static_cast<const T*>(b) + offset, size.rows, size.columns, packed + place,
                      scratch);
          });
        });
  }

  // Points `product` at a chunk of a, and returns the distance between its rows.
  std::int64_t ProvideA(const T* a, BlockSize size, GemmArgs<Real>& product,
                        std::byte* scratch) const {
    const std::int64_t row_stride = problem_.rows[0].step.a;
    const std::int64_t term_stride = problem_.terms[0].step.a;
    if constexpr (kIsReal) {
      product.a = a;
      if (term_stride == 1) return row_stride;
    }
    const std::int64_t pitch = RoundUp(size.columns, kWidth);
    if constexpr (kPairs) {
      product.a = reinterpret_cast<const Real*>(a);
      if (term_stride == 1 && row_stride % 2 == 0 && size.columns % 2 == 0) return row_stride / 2;
      T* const copy = BufferAt<T>(scratch, rows_offset_);
      CopyTile(sizeof(T), TileAt(a, row_stride, term_stride), TileAt(copy, pitch), size.rows,
               size.columns);
      for (std::int64_t row = 0; size.columns % 2 != 0 && row < size.rows; ++row)
        copy[row * pitch + size.columns] = T(0.0F);
      product.a = reinterpret_cast<const Real*>(copy);
      return pitch / 2;
    }
    Real* rows = BufferAt<Real>(scratch, rows_offset_);
    CopyWidened(a, row_stride, term_stride, size, rows, pitch, scratch);
    product.a = rows;
    return pitch;
  }

  void ProvideB(const T* b, std::int64_t terms, GemmArgs<Real>& product, std::byte* scratch) const {
    if constexpr (kIsReal) {
      if (streams_b_) {
        product.b = b;
        product.panel_stride = panel_width_;
        product.b_step = problem_.terms[0].step.b;
        return;
      }
    }
    Real* panels = BufferAt<Real>(scratch, panels_offset_);
    for (std::int64_t column = 0; column < product.columns; column += panel_width_)
      PackPanel(b + column * problem_.columns.step.b, terms, product.columns - column,
                panels + column * Elements(terms), scratch);
    product.b = panels;
    product.panel_stride = Elements(terms) * panel_width_;
  }

  void ComputeBlock(const ContractionData& data, std::int64_t batch, std::int64_t first_row,
                    std::int64_t first_column, std::byte* scratch) const {
    const ContractionDim& rows = problem_.rows[0];
    const ContractionDim& columns = problem_.columns;
    const ContractionDim& inner = problem_.terms[0];
    const BlockSize size{std::min(block_.rows, rows.size - first_row),
                         std::min(block_.columns, columns.size - first_column)};
    const Offsets origin = problem_.batch.Locate({}, batch)
                               .After(rows.step, first_row)
                               .After(columns.step, first_column);
    T* const c = static_cast<T*>(data.c) + origin.c;
    const Epilogue epilogue = EpilogueAt(data.epilogue, origin);
    const bool writes_c = SumsInC() || RoundsToC();
    const std::int64_t pitch = writes_c ? rows.step.c : block_.columns;
    std::array<Site, kMaxRows> sites;
    Segment segment{};
    GemmArgs<Real> product{
        .a_step = 1,
        .panel_width = panel_width_,
        .c = writes_c ? reinterpret_cast<Real*>(c) : BufferAt<Real>(scratch, sums_offset_),
        .columns = size.columns,
        .rows = std::span(sites).first(size.rows),
        .segments = {&segment, 1},
        .residual = writes_c ? static_cast<const Real*>(epilogue.residual) : nullptr,
        .ends_exactly = writes_c,
        .rounds = RoundsToC()};
    for (std::int64_t run = 0; run < problem_.terms.size(1); ++run) {
      for (std::int64_t term = 0; term < inner.size; term += chunk_) {
        const Offsets start = problem_.terms.Locate(origin, run, 1).After(inner.step, term);
        const std::int64_t terms = std::min(chunk_, inner.size - term);
        segment.length = Elements(terms);
        const std::int64_t a_pitch =
            ProvideA(static_cast<const T*>(data.a) + start.a, {size.rows, terms}, product, scratch);
        for (std::int64_t row = 0; row < size.rows; ++row)
          sites[row] = {row * a_pitch, row * pitch};
        if (packed_) {
          ProvidePackedB(batch, term, first_column, product);
        } else {
          ProvideB(static_cast<const T*>(data.b) + start.b, terms, product, scratch);
        }
        if (writes_c && run + 1 == problem_.terms.size(1) && term + terms == inner.size) {
          (columns.step.channel != 0 ? product.bias : product.row_bias) =
              static_cast<const Real*>(epilogue.bias);
          product.activate = QuickActivation::Of(epilogue.activation);
        }
        MultiplyAs<kKind>(product);
        product.adds_to_c = true;
      }
    }
    if (!writes_c)
      return epilogue.empty() ? StoreSums(product.c, size, c)
                              : Finish(epilogue, product.c, size, c);
    if constexpr (std::same_as<T, float>) {
      if (!IsQuick(epilogue.activation))
        Activate(epilogue, nullptr, c, size.rows, pitch, size.columns);
    }
  }

  // The microkernel can then apply all of the epilogue but an activation that is not quick.
  bool IsEpilogueAsC() const {
    const Epilogue& epilogue = problem_.epilogue;
    const Offsets& row = problem_.rows[0].step;
    const Offsets& column = problem_.columns.step;
    return column.c == 1 && (std::same_as<T, float> || IsQuick(epilogue.activation)) &&
           (!epilogue.has_bias || epilogue.bias_stride == 1) &&
           (!epilogue.has_residual || (column.residual == 1 && row.residual == row.c));
  }
  bool RoundsToC() const {
    return kPairs && problem_.terms.size() <= chunk_ && problem_.terms.size(1) == 1 &&
           IsEpilogueAsC();
  }

  static Epilogue EpilogueAt(Epilogue epilogue, const Offsets& origin) {
    if (epilogue.has_bias)
      epilogue.bias = static_cast<const T*>(epilogue.bias) + origin.channel * epilogue.bias_stride;
    if (epilogue.has_residual)
      epilogue.residual = static_cast<const T*>(epilogue.residual) + origin.residual;
    return epilogue;
  }

  void Finish(const Epilogue& epilogue, Real* sums, BlockSize size, T* c) const {
    const Offsets& row = problem_.rows[0].step;
    const Offsets& column = problem_.columns.step;
    UnpackBlock({.dtype = problem_.dtype,
                 .channels = size.columns,
                 .channel_stride = column.c,
                 .sizes = {1, 1, 1, size.rows},
                 .strides = {0, 0, 0, row.c},
                 .scratch_strides = {0, 0, 0, block_.columns},
                 .residual_channel_stride = column.residual,
                 .residual_strides = {0, 0, 0, row.residual}},
                sums, c, epilogue);
  }

  void StoreSums(Real* sums, BlockSize size, T* c) const {
    T* narrow = reinterpret_cast<T*>(sums);
    if constexpr (!kIsReal) {
      for (std::int64_t row = 0; row < size.rows * block_.columns; row += block_.columns) {
        for (std::int64_t i = row; i < row + size.columns; i += kWidth)
          Store(narrow + i, Load(sums + i));
      }
    }
    CopyTile(sizeof(T), TileAt(narrow, block_.columns),
             TileAt(c, problem_.rows[0].step.c, problem_.columns.step.c), size.rows, size.columns);
  }

  Contraction problem_;
  int tasks_;
  std::int64_t panel_width_;
  /// So few rows would not pay for a copy of b.
  bool streams_b_;
  /// The terms that are multiplied at a time.
  std::int64_t chunk_;
  BlockSize block_;
  TaskScratch scratch_;
  std::int64_t rows_offset_;
  std::int64_t panels_offset_;
  std::int64_t sums_offset_;
  std::shared_ptr<const void> packed_;
};

// The product of b's transpose and a's. A bias then has a value for each row.
Contraction Transposed(Contraction problem) {
  std::swap(problem.rows.dims()[0], problem.columns);
  std::swap(problem.a_input, problem.b_input);
  for (const std::span dims : {problem.batch.dims(), problem.rows.dims(), problem.terms.dims(),
                               std::span(&problem.columns, 1)}) {
    for (ContractionDim& dim : dims) std::swap(dim.step.a, dim.step.b);
  }
  return problem;
}

template <class Gemm>
Offer OfferGemm(const Contraction& problem, Context& context) {
  const int tasks = TasksFor(problem, context.options().threads);
  auto kernel = std::make_shared<Gemm>(problem, tasks);
  // A few columns would leave most of each vector empty.
  if (!kernel->SumsInC() && problem.rows[0].step.c == 1 && problem.columns.size < kLanes) {
    const auto turned = std::make_shared<Gemm>(Transposed(problem), tasks);
    if (turned->SumsInC() && turned->estimate().seconds < kernel->estimate().seconds)
      kernel = turned;
  }
  return Offer::Accept(kernel, kernel->estimate());
}

}  // namespace

Offer OfferFloatGemm(const Contraction& problem, Context& context) {
  return WithFloatType(problem.dtype,
                       [&]<class T>(T) { return OfferGemm<FloatGemm<T>>(problem, context); });
}

Offer OfferBFloat16Gemm(const Contraction& problem, Context& context) {
  if (const char* obstacle = PairsObstacle(problem.dtype, context)) return Offer::Decline(obstacle);
  return OfferGemm<FloatGemm<BFloat16, kPairsIfCompiled>>(problem, context);
}

}  // namespace phi::inline v1::cpu
