// Einsum, as products of two operands at a time between transposes.
#include <cctype>
#include <set>

#include "integrations/onnxruntime/converter.h"

namespace phi::ort {
namespace {

/// Digits name the dims of an ellipsis, which are aligned at their last.
constexpr std::string_view kEllipsisLabels = "012345678";

struct Equation {
  std::vector<std::string> inputs = {""};
  std::optional<std::string> output = {};
};

// An ellipsis becomes one dot.
Equation Parse(std::string text) {
  std::erase(text, ' ');
  for (std::size_t at = 0; (at = text.find("...", at)) != std::string::npos; ++at)
    text.erase(at, 2);
  Equation equation;
  if (const std::size_t arrow = text.find("->"); arrow != std::string::npos) {
    equation.output = text.substr(arrow + 2);
    text.resize(arrow);
  }
  for (const char label : text) {
    if (label == ',') {
      equation.inputs.emplace_back();
    } else {
      equation.inputs.back() += label;
    }
  }
  return equation;
}

bool Has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

template <class Condition>
std::string Those(std::string labels, const Condition& holds) {
  std::erase_if(labels, std::not_fn(holds));
  return labels;
}

std::string WithEllipsis(std::string labels, std::size_t dims) {
  const std::size_t dot = labels.find('.');
  return dot == std::string::npos
             ? labels
             : labels.replace(dot, 1, kEllipsisLabels.substr(kEllipsisLabels.size() - dims));
}

class Einsum {
 public:
  explicit Einsum(Conversion& c) : c_(c) {}

  Value Convert() {
    const Equation equation = Parse(c_.node.Text("equation"));
    std::vector<Term> terms;
    std::string all;
    for (std::size_t i = 0; i < c_.inputs.size(); ++i) {
      terms.push_back(Read(c_.inputs[i], equation.inputs[i]));
      all += equation.inputs[i];
    }
    std::string once =
        Those(all, [&](char label) { return label != '.' && std::ranges::count(all, label) == 1; });
    std::ranges::sort(once);
    const std::string output = WithEllipsis(equation.output.value_or("." + once), ellipsis_dims_);

    Term result = terms.front();
    for (std::size_t i = 1; i < terms.size(); ++i) {
      std::string needed = output;
      for (const Term& later : std::span(terms).subspan(i + 1)) needed += later.labels;
      result = Multiply(result, terms[i], needed);
    }
    result = Summed(result, output);
    return c_.Reshape(Ordered(result, output), ShapeOf(output));
  }

 private:
  struct Term {
    Value value;
    std::string labels;
  };

  // A dim of size 1 is dropped, and so broadcasts.
  Term Read(Value value, const std::string& written) {
    const Dims shape = c_.shape(value);
    const auto rank = static_cast<std::size_t>(shape.size());
    const std::size_t named = written.size() - (Has(written, '.') ? 1 : 0);
    if (rank < named || (rank > named && !Has(written, '.')))
      throw InvalidArgumentError("its equation does not fit an input of shape " + ToString(shape));
    ellipsis_dims_ = std::max(ellipsis_dims_, rank - named);
    const std::string labels = WithEllipsis(written, rank - named);
    std::string kept;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] == 1) continue;
      if (sizes_.emplace(labels[dim], shape[dim]).first->second != shape[dim])
        throw InvalidArgumentError("its inputs differ in the size of a dim that they share");
      kept += labels[dim];
    }
    return {c_.Reshape(value, ShapeOf(kept)), kept};
  }

  Dims ShapeOf(std::string_view labels) const {
    Dims shape;
    for (const char label : labels) shape.push_back(sizes_.contains(label) ? sizes_.at(label) : 1);
    return shape;
  }

  /// The places of those of `labels` that the term has.
  static Dims DimsOf(const Term& term, std::string_view labels) {
    Dims dims;
    for (const char label : labels) {
      if (Has(term.labels, label)) dims.push_back(static_cast<int>(term.labels.find(label)));
    }
    return dims;
  }

  Value Ordered(const Term& term, std::string_view labels) {
    return c_.Transpose(term.value, DimsOf(term, labels));
  }

  Term Summed(const Term& term, std::string_view needed) {
    const Dims axes =
        DimsOf(term, Those(term.labels, [&](char label) { return !Has(needed, label); }));
    if (axes.empty()) return term;
    return {c_.Apply("sum", {term.value}, {{"axis", axes}}),
            Those(term.labels, std::bind_front(Has, needed))};
  }

  Term Multiply(Term a, Term b, const std::string& needed) {
    a = Summed(a, needed + b.labels);
    b = Summed(b, needed + a.labels);
    const std::string shared = Those(a.labels, std::bind_front(Has, b.labels));
    const auto is_own = [&](char label) { return !Has(shared, label); };
    const std::string batch = Those(shared, std::bind_front(Has, needed));
    const std::string terms = Those(shared, std::not_fn(std::bind_front(Has, needed)));
    const std::string rows = Those(a.labels, is_own);
    const std::string columns = Those(b.labels, is_own);
    const auto matrices = [&](const Term& term, const std::string& down,
                              const std::string& across) {
      Dims shape = ShapeOf(batch);
      shape.push_back(NumElements(ShapeOf(down)));
      shape.push_back(NumElements(ShapeOf(across)));
      return c_.Reshape(Ordered(term, batch + down + across), shape);
    };
    const Value product =
        c_.Apply("matmul", {matrices(a, rows, terms), matrices(b, terms, columns)});
    const std::string labels = batch + rows + columns;
    return {c_.Reshape(product, ShapeOf(labels)), labels};
  }

  Conversion& c_;
  /// Of the labels whose size is not 1.
  std::map<char, std::int64_t> sizes_;
  std::size_t ellipsis_dims_ = 0;
};

std::string EinsumRefusal(const Node& node) {
  const Equation equation = Parse(node.Text("equation"));
  if (equation.inputs.size() != node.inputs.size()) return "its equation does not fit its inputs";
  std::set<char> labels;
  std::int64_t ellipsis_dims = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string& own = equation.inputs[i];
    if (std::set(own.begin(), own.end()).size() < own.size()) return "it takes a diagonal";
    labels.insert(own.begin(), own.end());
    if (Has(own, '.'))
      ellipsis_dims = std::max<std::int64_t>(ellipsis_dims,
                                             node.inputs[i].RankOr(kMaxRank) - std::ssize(own) + 1);
  }
  // A stack of matrices has two dims more than its batch.
  if (std::ssize(labels) - (labels.contains('.') ? 1 : 0) + ellipsis_dims + 2 > kMaxRank)
    return "its equation may have too many dims";
  std::set<char> outputs;
  for (const char label : equation.output.value_or("")) {
    if (!outputs.insert(label).second || (label != '.' && !labels.contains(label)))
      return "its equation is not valid";
  }
  const auto is_label = [](unsigned char label) {
    return label == '.' || std::isalpha(label) != 0;
  };
  return std::ranges::all_of(labels, is_label) ? "" : "its equation is not valid";
}

}  // namespace

void AddEinsumConverter(Converters& converters) {
  converters["Einsum"] = {.convert = [](Conversion& c) { return Values{Einsum(c).Convert()}; },
                          .refusal = EinsumRefusal,
                          .is_heavy = true};
}

}  // namespace phi::ort
